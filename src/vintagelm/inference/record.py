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


def verified_record(folder: Path) -> dict[str, Any]:
    require((folder / RECORD).is_file(), f"{folder} is not a snapshot: it has no {RECORD}.")
    record = read_json(folder / RECORD, VERSION)
    for name, digest in record["xxh128"].items():
        intact = Path(name).name == name and (folder / name).is_file() and file_digest(folder / name) == digest
        require(intact, f"{folder / name} is missing or has changed since it was written. Copy it again.")
    return record
