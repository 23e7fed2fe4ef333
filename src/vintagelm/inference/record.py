"""snapshot.json: where in its run a snapshot was taken, and its files' checksums. Needs no torch."""

from pathlib import Path
from typing import Any

from vintagelm.errors import require
from vintagelm.files import file_digest, read_json
from vintagelm.training.run import Run

VERSION = 1
RECORD = "snapshot.json"


def whole_snapshots(run: Run) -> dict[int, Path]:
    """`sync` copies the record last, so a folder without one is still on its way."""
    return {step: folder for step, folder in run.snapshots().items() if (folder / RECORD).is_file()}


def choose_snapshot(path: Path, step: int | None = None) -> Path:
    """A model folder itself, or a run's snapshot: by default, the newest."""
    if (path / "config.json").is_file():
        require(step is None, f"{path} is one snapshot, so --step has nothing to choose from. Name its run.")
        return path
    snapshots = whole_snapshots(Run(path))
    require(snapshots, f"{path} is neither a snapshot nor a run with one.")
    listed = ", ".join(map(str, snapshots))
    require(step is None or step in snapshots, f"{path} has no snapshot of step {step}. It has: {listed}.")
    return snapshots[max(snapshots) if step is None else step]


def verified_record(folder: Path) -> dict[str, Any]:
    require((folder / RECORD).is_file(), f"{folder} is not a snapshot: it has no {RECORD}.")
    record = read_json(folder / RECORD, VERSION)
    for name, digest in record["xxh128"].items():
        intact = Path(name).name == name and (folder / name).is_file() and file_digest(folder / name) == digest
        require(intact, f"{folder / name} is missing or has changed since it was written. Copy it again.")
    return record
