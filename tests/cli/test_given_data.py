"""Training from shards or a tokenizer that were made elsewhere."""

import json
import logging
import shutil
from dataclasses import replace
from pydoc_data.topics import topics

import pytest

from vintagelm.analysis.evaluation.evaluate import Evaluation, evaluate
from vintagelm.cli import train
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError
from vintagelm.tokens.shards import MANIFEST
from vintagelm.training.given_data import check_given_data


@pytest.fixture
def shards(lab, tmp_path):
    """Of books with a cutoff of 1900, and far from their corpus."""
    (tmp_path / "books.txt").write_text(topics["types"], "utf-8")
    books = ["data=books", f"data.path={tmp_path / 'books.txt'}", "data.cutoff=1900", "data.own_year=1880"]
    return shutil.copytree(lab.job(*books, "data.workers=1").shards.folder, tmp_path / "shards")


def check(shards, *overrides):
    requests = read_settings([*overrides, f"data.prepared={shards}", f"run_dir={shards.parent / 'new'}"])
    check_given_data([request.config for request in requests])


@pytest.mark.parametrize("recipe", ["experiment=books", "experiment=sweep_rates", "experiment=vintage340m", "seed=0"])
def test_no_text_need_be_named(shards, recipe):
    check(shards, recipe)


def test_the_run_is_evaluated_at_the_cutoff_of_its_shards_and_answers_for_no_others(lab, shards, finished_run):
    def command(folder):
        return train.main(lab.arguments("data=vintage", "data.raw=null", "train.steps=2", f"data.prepared={folder}"))

    assert command(shards) == command(shards) == 0
    assert "Cutoff 1900:" in evaluate(Evaluation(models=[str(lab.run().path)], bytes=100, samples=0))
    with pytest.raises(UserError, match="has finished on other shards"):
        command(finished_run.read("data")["path"])


def test_a_limit_that_the_shards_lack_is_refused(shards, finished_run):
    with pytest.raises(UserError, match=r"have the cutoff 1900, and data.cutoff is 1850.*data.cutoff=1900"):
        check(shards, "data.cutoff=1850")
    with pytest.raises(UserError, match=r"not rewritten in a lexicon.*data.lexicon=null"):
        check(shards, "experiment=constrained")
    check(shards, "experiment=constrained", "data.lexicon=null")

    manifest = json.loads((shards / MANIFEST).read_text())
    manifest["shards"] = [shard | {"source": "oldbailey"} for shard in manifest["shards"]]
    (shards / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="hold oldbailey"):
        check(shards, "data=vintage", "data.commercial=true")
    check(shards, "data=vintage", "data.commercial=true", "+data.weights.oldbailey=0")

    shutil.copytree(finished_run.read("data")["path"], shards, dirs_exist_ok=True)
    with pytest.raises(UserError, match=r"have no cutoff.*data.cutoff=null"):
        check(shards, "experiment=vintage340m")


@pytest.mark.parametrize("asked", [300, 384, 4096])
@pytest.mark.parametrize("setting", ["data.prepared={}", "tokenizer.path={}/tokenizer.json"])
def test_another_vocabulary_is_announced_with_the_true_size(lab, finished_run, setting, asked, caplog, monkeypatch):
    overrides = [setting.format(finished_run.read("data")["path"]), f"model.vocab_size={asked}"]
    parameters, config = lab.job(*overrides).model.parameters, lab.config(*overrides)
    monkeypatch.setattr(logging.getLogger("vintagelm"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("vintagelm"), "propagate", False)
    caplog.clear()
    with caplog.at_level(logging.INFO, "vintagelm"):
        check_given_data([config, replace(config, seed=1)])
    assert [f"has {parameters:,} parameters" in message for message in caplog.messages] == [True] * (asked != 384)
