"""A run that exists, when the recipe, the rules of cleaning or the text have changed."""

from types import SimpleNamespace

import pytest

from faults import callback
from runs import Lab, identical
from vintagelm.cli import train
from vintagelm.corpus import build, inputs
from vintagelm.corpus.sources import pydoc
from vintagelm.errors import UserError
from vintagelm.training.earlier_runs import keep_earlier_data, keep_earlier_recipe


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, tmp_path / "data")


def new_rules(monkeypatch, _):
    monkeypatch.setattr(build, "RULES", build.RULES + 1)


def new_python(monkeypatch, folder):
    (folder / "topics.py").write_text("another release")
    monkeypatch.setattr(inputs, "find_spec", lambda _: SimpleNamespace(origin=folder / "topics.py"))


@pytest.mark.parametrize("upgrade", [new_rules, new_python])
def test_it_resumes_on_its_shards_with_its_sweep_and_branches(lab, monkeypatch, capsys, tmp_path, upgrade):
    run = lab.train("train.steps=10")
    run.write("summary", run.summary() | {"status": "running"})
    run.checkpoint_path(10).unlink()
    before = run.read("data")
    assert keep_earlier_data([lab.config("train.steps=10")])[0].data.prepared is None

    upgrade(monkeypatch, tmp_path)
    monkeypatch.setattr(pydoc, "topics", {name: text.upper() for name, text in pydoc.topics.items()})
    assert lab.job(name="new").shards.digest != before["digest"]
    assert train.main(lab.arguments("train.steps=10")) == 0
    assert (run.summary()["status"], run.read("data")) == ("finished", before)
    assert f"vintagelm sample {run.path}\n" in capsys.readouterr().out

    sweep = [lab.config("seed=1", name="a"), lab.config(), lab.config("tokenizer.kind=char", name="b")]
    assert [each.data.prepared for each in keep_earlier_data(sweep)] == [before["path"], before["path"], None]
    assert keep_earlier_data([lab.config(f"branch_from={run.path}", name="c")])[0].data.prepared == before["path"]
    assert keep_earlier_data([lab.config(name="new")])[0].data.prepared is None


def test_only_new_rules_keep_a_run_on_its_own_earlier_text(lab, monkeypatch, tmp_path):
    book = tmp_path / "book.txt"
    book.write_text(pydoc.topics["types"], "utf-8")
    settings = "data=text", f"data.path={book}", "train.steps=2"
    shards = lab.train(*settings).read("data")["path"]
    book.write_text(pydoc.topics["specialnames"], "utf-8")
    assert keep_earlier_data([lab.config(*settings)])[0].data.prepared is None
    new_rules(monkeypatch, tmp_path)
    assert keep_earlier_data([lab.config(*settings)])[0].data.prepared == shards


def test_a_run_from_before_centring_goes_on_without_it_with_its_sweep_and_branches(lab):
    whole = lab.train("optim.centre_embedding=false", name="whole")
    run = lab.train("optim.centre_embedding=null", callback("Signal", step=8, name="SIGTERM"), expect="stopped")
    settings = run.path / "config.yaml"
    settings.write_text(settings.read_text().replace("  centre_embedding: null\n", ""))
    assert "centre_embedding" not in settings.read_text()
    for _ in ("resumed", "already finished"):
        assert train.main(lab.arguments()) == 0
    assert identical(run, whole)

    def centred(*configs):
        return [each.optim.centre_embedding for each in keep_earlier_recipe(list(configs))]

    lab.train("train.steps=1", name="later")
    assert centred(*(lab.config("+sweep.member=true", name=name) for name in ("new", "later"))) == [None, True]
    assert centred(lab.config(f"branch_from={run.path}", name="b")) == [None]
    assert centred(lab.config(name="new"), lab.config(name="whole")) == [True, True]
    with pytest.raises(UserError, match="centre_embedding was None and is now True"):
        train.main(lab.arguments("optim.centre_embedding=true"))


def test_a_finished_run_does_not_answer_for_other_text_of_the_same_name(lab, tmp_path):
    def command(folder):
        return train.main(lab.arguments("data=text", f"data.path={tmp_path / folder / 'books.txt'}", "train.steps=2"))

    for folder, topic in (("a", "types"), ("b", "specialnames")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "books.txt").write_text(pydoc.topics[topic], "utf-8")
    assert command("a") == command("b/../a") == 0
    with pytest.raises(UserError, match="give another run_dir"):
        command("b")
    (tmp_path / "a").rename(tmp_path / "moved")
    assert command("moved") == 0
