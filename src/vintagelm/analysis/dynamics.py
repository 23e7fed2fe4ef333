"""RUN/dynamics: one tidy table of measurements for each snapshot. Reading it needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.errors import UserError, require
from vintagelm.files import atomic, check_version, fingerprint, read_json
from vintagelm.inference import record
from vintagelm.training.job import Job
from vintagelm.training.run import SNAPSHOT_RECORD, Row, Run, step_name

VERSION = 1
FOLDER = "dynamics"
SCHEMA = pa.schema(
    {
        "step": pa.int64(),
        "tokens": pa.int64(),
        "metric": pa.string(),
        "layer": pa.int32(),
        "head": pa.int32(),
        "part": pa.string(),
        "probe": pa.string(),
        "value": pa.float64(),
        "text": pa.string(),
    }
)
OPENINGS = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in want of",
    "You will rejoice to hear that no disaster has accompanied the commencement of an enterprise which you have "
    "regarded with such evil forebodings.",
    "In my younger and more vulnerable years my father gave me some advice that",
)


@dataclass(frozen=True)
class Probes:
    sentences: tuple[str, ...] = OPENINGS
    sample_tokens: int = 24

    @classmethod
    def of(cls, probes: Any = None, sample_tokens: Any = None) -> "Probes":
        """From the callback's settings, in which null stands for the default."""
        sentences = OPENINGS if probes is None else [probes] if isinstance(probes, str) else probes
        tokens = cls.sample_tokens if sample_tokens is None else sample_tokens
        texts = isinstance(sentences, list | tuple) and all(isinstance(s, str) and s.strip() for s in sentences)
        require(texts, f"The probes must be a list of sentences, none of them empty, not {probes}.")
        require(isinstance(tokens, int) and tokens >= 0, f"sample_tokens must be 0 or more, not {tokens}.")
        return cls(tuple(sentences), tokens)


def table_path(run: Run, step: int) -> Path:
    return run.path / FOLDER / f"{step_name(step)}.parquet"


def tables(run: Run) -> dict[int, Path]:
    return run.by_step(FOLDER, r"step-(\d+)\.parquet")


def read_dynamics(run: Run) -> list[Row]:
    """All rows, by step. A table whose snapshot a rollback has replaced is left out."""
    rows, snapshots = [], run.snapshots()
    for step, path in tables(run).items():
        measured = _stamp(run, step).get("weights")
        if step not in snapshots or measured == _weights(run, step):
            rows += pq.ParquetFile(path).read().to_pylist()
    return rows


def unmeasured(run: Run, probes: Probes) -> list[int]:
    """The snapshots that have no table yet for these probes."""
    return [step for step in run.snapshots() if _stamp(run, step) != _wanted_stamp(run, step, probes)]


def drop_abandoned(run: Run, after: int) -> None:
    """Earlier tables stay even without their snapshot, which the user may have deleted for its space."""
    for step, path in tables(run).items():
        if step > after and not run.snapshot_path(step).exists():
            path.unlink()


def measure_snapshot(job: Job, step: int, probes: Probes, device: Any) -> None:
    from vintagelm.analysis.dynamics_measures import measure

    snapshots, stamp = job.run.snapshots(), _wanted_stamp(job.run, step, probes)
    earlier = [folder for each, folder in snapshots.items() if each < step]
    rows = measure(job, snapshots[step], earlier[-1] if earlier else None, probes, device)
    place = {"step": step, "tokens": step * job.config.train.step_tokens}
    with atomic(table_path(job.run, step)) as partial:
        pq.write_table(pa.Table.from_pylist([place | row for row in rows], SCHEMA.with_metadata(stamp)), partial)


def _weights(run: Run, step: int) -> str:
    return fingerprint(read_json(run.snapshot_path(step) / SNAPSHOT_RECORD, record.VERSION)["xxh128"])


def _wanted_stamp(run: Run, step: int, probes: Probes) -> dict[str, str]:
    asked = fingerprint(probes.sentences, probes.sample_tokens)
    return {"version": str(VERSION), "weights": _weights(run, step), "probes": asked}


def _stamp(run: Run, step: int) -> dict[str, str]:
    """What a table was measured from."""
    path = table_path(run, step)
    if not path.exists():
        return {}
    try:
        stamp = {key.decode(): value.decode() for key, value in (pq.read_schema(path).metadata or {}).items()}
    except pa.ArrowInvalid as error:
        raise UserError(f"{path} is damaged. Delete it, and `vintagelm dynamics` will make it again.") from error
    check_version(path, int(stamp.get("version", VERSION)), VERSION)
    return stamp
