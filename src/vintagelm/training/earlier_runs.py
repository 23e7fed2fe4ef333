"""Holding a run that exists to the data and the recipe that it began with."""

import logging
from dataclasses import replace
from pathlib import Path

from vintagelm.corpus.build import is_outdated
from vintagelm.corpus.config import HUB_PREFIX
from vintagelm.errors import require
from vintagelm.tokens.shards import MANIFEST, Shards
from vintagelm.training.config import Config
from vintagelm.training.run import Run
from vintagelm.training.stored import find_shards

log = logging.getLogger(__name__)


def require_same_text(config: Config) -> None:
    """Runs are named by the last part of a path, so the finished run of a/books must not pass for that of b/books."""
    run = Run(config.run_path)
    if not run.finished_with(config):
        return  # a resume compares the tokens themselves
    old, new = run.config().data.path, config.data.path
    if old and new and old != new:
        before, now = Path(old).expanduser().resolve(), Path(new).expanduser().resolve()
        moved = not before.exists() and not old.startswith(HUB_PREFIX)
        require(moved or before == now, f"{run.path} has finished on data.path={old}. For {new}, give another run_dir.")
    # data.prepared is no part of a run's name at all.
    if config.data.prepared and ((prepared := Path(config.data.prepared).expanduser()) / MANIFEST).is_file():
        same = Shards(prepared).digest == run.read("data").get("digest")
        require(same, f"{run.path} has finished on other shards. For {prepared}, give another run_dir.")


def keep_earlier_recipe(configs: list[Config]) -> list[Config]:
    """A run from before `optim.centre_embedding` goes on without it. So do its branches and its sweep's new jobs."""
    folders = {config.run_path.parent for config in configs if config.sweep.member}
    sweeps = {each for each in folders if any(_is_earlier(Run(file.parent)) for file in each.glob("*/config.yaml"))}

    def stays(config: Config) -> bool:
        runs = _started_runs(config)
        return _is_earlier(runs[0]) if runs else config.run_path.parent in sweeps

    kept = [
        replace(each, optim=replace(each.optim, centre_embedding=None)) if stays(each) else each for each in configs
    ]
    if kept != configs:
        log.info("Keeping the recipe that this began with, which has no optim.centre_embedding.")
    return kept


def _is_earlier(run: Run) -> bool:
    return run.started() and (optim := run.config().optim).kind == "muon" and optim.centre_embedding is None


def keep_earlier_data(configs: list[Config]) -> list[Config]:
    """A run stays on its shards when an upgrade changes how text is cleaned, or the text that comes with Python.

    So do its branches, and the jobs of its sweep that read the same text, since they are compared with it.
    """
    folders: dict[str, str] = {}
    for config in configs:
        if not config.data.prepared and _reading(config) not in folders and (folder := _earlier_shards(config)):
            log.info("Staying on %s, which an earlier version prepared. A new run prepares the text again.", folder)
            folders[_reading(config)] = str(folder)
    return [
        replace(config, data=replace(config.data, prepared=folders.get(_reading(config), config.data.prepared)))
        for config in configs
    ]


def _started_runs(config: Config) -> list[Run]:
    """Its own, and the one that it branches from."""
    runs = (Run(Path(path).expanduser()) for path in (config.run_dir, config.branch_from) if path)
    return [run for run in runs if run.started()]


def _reading(config: Config) -> str:
    return repr((config.data, config.tokenizer, config.init_from))


def _earlier_shards(config: Config) -> Path | None:
    for run in _started_runs(config):
        if (shards := find_shards(run)) and any(is_outdated(each, config.data) for each in shards.folder.parents[:2]):
            other_text = any(change.startswith(("data.", "tokenizer.")) for change in run.changes(config))
            return None if other_text else shards.folder.resolve()
    return None
