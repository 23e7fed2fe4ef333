import json
import random
import re
import shutil

import pyarrow.parquet as pq
import pytest

from runs import Lab
from vintagelm import api
from vintagelm.cli import main, train
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError
from vintagelm.lexicon.prompts import placeholder_ids

BEST = "+callbacks.best._target_=vintagelm.callbacks.best.BestSnapshot"
COMMON = "the a cat cats dog saw ran can't and it"
SETTINGS = ["data=text", "+data.lexicon.k=9", "+data.lexicon.names=1", "+data.lexicon.max_placeholders=4"]


def story(draw):
    rare = [f"{draw.choice(['fox', 'owl', 'bee', 'elk', 'yak', 'Bill', 'Anna'])}" for _ in range(draw.randrange(8))]
    words = draw.choices([*COMMON.split(), "Lily"], k=30) + rare
    return f"The {' '.join(draw.sample(words, len(words)))}."


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    path, draw = tmp_path_factory.mktemp("stories") / "stories.jsonl", random.Random(0)
    texts = [story(draw) for _ in range(300)] + [" ".join(story(draw) for _ in range(60))]
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return [*SETTINGS, f"data.path={path}"]


@pytest.fixture(scope="module")
def constrained_run(stories, tmp_path_factory, data_dir):
    return Lab(tmp_path_factory.mktemp("constrained"), data_dir).train(*stories)


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        main([*map(str, arguments)])
    return ending.value.code or capsys.readouterr().out


def test_the_papers_columns_load_with_datasets(lab, stories, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    folder = lab.job(*stories).shards.folder.parent
    loaded = datasets.load_dataset(str(folder / "documents"), cache_dir=str(tmp_path))
    assert set(loaded) == {"train", "validation"}
    lexicon = json.loads((folder / "lexicon.json").read_text())
    assert (list(lexicon["lemmas"])[:2], lexicon["names"]) == (["cat", "the"], ["Lily"])
    for row in loaded["train"]:
        unknown = re.findall("fox|owl|bee|elk|yak", row["original"])
        names = re.findall("Bill|Anna", row["original"])
        assert row["unk_lemmas"] == list(dict.fromkeys(unknown)) and row["n_unk_distinct"] == len(set(unknown))
        assert (row["n_unk"], row["n_names"], row["n_dropped"]) == (len(unknown), len(names), 0)
        assert row["n_oov"] == row["text"].count("<") <= 4 and row["n_words"] == len(row["original"].split())
        assert row["status"] == ("rewritten" if unknown or names else "clean")
    dropped = pq.read_table(folder / "rejected").to_pylist()
    assert all(row["n_oov"] > 4 and row["n_dropped"] == row["n_words"] for row in dropped)
    assert sum("#p" not in row["id"] for row in [*dropped, *loaded["train"], *loaded["validation"]]) == 300
    assert any("#p2" in row["id"] and len(row["original"]) <= 1000 for row in dropped)


def test_the_grid_equals_separate_builds(lab, stories):
    def stats(*more):
        return json.loads((lab.job(*stories, *more).shards.folder.parent / "stats.json").read_text())

    grid = stats()["grid"]
    for count, k, limit in (("occurrences", 9, 4), ("distinct", 9, 2), ("occurrences", 100, 0)):
        more = {"count": count, "k": k, "max_placeholders": limit}
        splits = stats(*(f"+data.lexicon.{key}={value}" for key, value in more.items()))["splits"].values()
        share = sum(split["kept"] for split in splits) / sum(split["documents"] for split in splits)
        assert 0 < share == grid[count][str(k)][str(limit)] < 1


@pytest.mark.parametrize("kind", ["bpe", "char"])
def test_placeholders_are_single_tokens(lab, stories, kind):
    codec, text = lab.job(*stories, f"tokenizer.kind={kind}").shards.codec, "<NAME_1>'s cat saw <UNK_4>.<UNK_1> ran"
    ids = codec.encode(text)
    assert codec.decode(ids) == text and codec.size <= 384
    assert [codec.decode([each]) for each in ids if each in placeholder_ids(codec)] == [
        "<NAME_1>",
        " <UNK_4>",
        "<UNK_1>",
    ]


def test_an_edited_word_list_gives_other_shards_and_an_empty_result_is_refused(lab, stories, tmp_path):
    words = tmp_path / "words.txt"
    digests = set()
    for listed in (COMMON, f"{COMMON} fox"):
        words.write_text(listed)
        digests.add(lab.job(*stories, f"+data.lexicon.words={words}").shards.digest)
    assert len(digests) == 2
    words.write_text("zebra")
    with pytest.raises(UserError, match="leaves nothing of the train split"):
        lab.job(*stories, f"+data.lexicon.words={words}")


def test_sample_rewrites_its_prompt_and_masks_placeholders(constrained_run, capsys, tmp_path):
    arguments = ["--prompt", "The fox saw Bill’s foxes", "--samples", 20, "--temperature", 1.5, "--top-p", 1]
    prompt = "The <UNK_1> saw <NAME_1>'s <UNK_1>"
    shown = command(capsys, "sample", constrained_run.path, *arguments)
    masked = command(capsys, "sample", constrained_run.path, *arguments, "--ban-placeholders")
    assert shown.startswith(prompt) and masked.count(prompt) == 20
    assert [bool(re.search("<(UNK|NAME)", text.replace(prompt, ""))) for text in (shown, masked)] == [True, False]

    moved = shutil.copytree(constrained_run.snapshot_path(30), tmp_path / "moved")
    (moved / "lexicon.json").unlink(missing_ok=True)
    assert "lexicon.json" in command(capsys, "sample", moved, *arguments).partition("Error")[2]


def test_the_python_interface_and_the_closing_sample_rewrite_their_prompts(constrained_run):
    model, prompt = api.load(constrained_run.path), "The <UNK_1> saw <NAME_1>"
    assert model.sample("The fox saw Bill", samples=4) == model.sample(prompt, samples=4)
    assert train._sample(constrained_run.path, "The fox saw Bill").startswith(prompt)
    assert train._sample(constrained_run.path, "fox yak elk emu gnu").startswith("No sample")


def test_a_comparison_is_blind_repeatable_and_never_overwritten(constrained_run, finished_run, capsys, tmp_path):
    def write(name, *more):
        models = constrained_run.path, finished_run.path
        return command(capsys, "judge", "write", *models, tmp_path / name, "--samples", 2, "--tokens", 8, *more)

    def packets(name):
        return "".join(path.read_text() for path in sorted((tmp_path / name / "packets").iterdir()))

    (tmp_path / "openings.txt").write_text("The fox saw\r\n\r\nLily can’t\r\n", "utf-8-sig")
    own = "--openings", tmp_path / "openings.txt"
    for name, more in (("blind", ()), ("again", ()), ("open", ["--show-placeholders"])):
        assert write(name, *own, *more).startswith("1 packets")
    assert packets("blind") == packets("again") and packets("blind").count('"The fox saw') == 4
    assert not re.search("UNK|NAME|constrained|finished", packets("blind")) and '"The <UNK_1> saw' in packets("open")
    assert "other seed" in write("blind", *own, "--seed", 1)
    assert packets("blind") == packets("again")
    (tmp_path / "samples.jsonl").write_text("mine")
    assert "samples.jsonl already" in write(".", *own) and (tmp_path / "samples.jsonl").read_text() == "mine"


def test_the_best_snapshot_has_the_lowest_validation_loss(lab, tmp_path):
    draw = random.Random(0)  # little text, and random, so that the model overfits
    (tmp_path / "noise.txt").write_text(" ".join("".join(draw.choices("abcdefgh", k=4)) for _ in range(300)))
    settings = ["data=text", f"data.path={tmp_path / 'noise.txt'}", "train.steps=60", "data.validation_share=0.2", BEST]
    run = lab.train(*settings)
    best = min((row for row in run.metrics() if "val_loss" in row), key=lambda row: row["val_loss"])["step"]
    assert best < 60

    def weights(folder):
        return (folder / "model.safetensors").read_bytes()

    assert weights(run.path / "best") == weights(run.snapshot_path(best))
    # As if killed while the best was being put in place: the resumed run does not take a worse one for it.
    (run.path / "best").rename(run.path / ".best-next")
    run.write("summary", run.summary() | {"status": "running"})
    run.checkpoint_path(60).unlink()
    assert weights(lab.train(*settings).path / "best") == weights(run.snapshot_path(best))


def test_the_experiment_is_the_papers():
    config = read_settings(["experiment=constrained"])[0].config
    assert (config.model.parameters, config.model.dropout) == (6_987_008, 0.1)
    assert (config.train.epochs, config.optim.lr, config.data.lexicon.k) == (80, 2e-3, 300)
    assert "best" in config.callbacks
    assert read_settings(["experiment=constrained", "data.lexicon=null"])[0].config.data.lexicon is None
