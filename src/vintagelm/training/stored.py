"""The job of a run that already exists, wherever it and its shards have been moved. Needs no torch."""

from dataclasses import replace
from pathlib import Path

from vintagelm.analysis.diagnosis import Expectations
from vintagelm.errors import UserError
from vintagelm.tokens.shards import MANIFEST, Shards
from vintagelm.training.job import Job
from vintagelm.training.recovery import Rollbacks
from vintagelm.training.run import Run

CARRIED_DATA = "data"  # the folder in which a synced copy of a run carries its shards


def find_shards(run: Run) -> Shards | None:
    """The very tokens that the run was trained on: inside it, beside it as they were, or at their old path."""
    known = run.read("data")
    for place in (CARRIED_DATA, known["path_from_run"], known["path"]) if known else ():
        folder = run.path / place
        if (folder / MANIFEST).is_file() and (shards := Shards(folder)).digest == known["digest"]:
            return shards
    return None


def find_expectations(run: Run) -> Expectations | None:
    """What the guard read the curve against. For a run that has not recorded it, that takes the shards."""
    rollbacks = Rollbacks.of(run)
    if recorded := run.read("expectations"):
        return replace(Expectations(**recorded), restarts=rollbacks.first_steps)
    try:
        return open_job(run.path).expectations(rollbacks)
    except UserError:
        return None


def open_job(run_path: Path | str) -> Job:
    run = Run(Path(run_path).expanduser())
    config = replace(run.config(), run_dir=str(run.path))
    if shards := find_shards(run):
        return Job(config, shards)
    raise UserError(
        f"The tokens that {run.path} was trained on are not at {run.read('data').get('path', 'a known place')}. "
        f"Copy or link that folder to {run.path / CARRIED_DATA}."
    )
