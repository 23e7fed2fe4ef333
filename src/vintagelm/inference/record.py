"""Finding a snapshot, and its snapshot.json: where in its run it was taken, and its checksums. Needs no torch."""

from pathlib import Path
from typing import Any

from vintagelm.errors import UserError, require
from vintagelm.files import file_digest, read_json
from vintagelm.training.run import SNAPSHOT_RECORD, Run

VERSION = 1
WEIGHTS = "model*.safetensors"


def choose_snapshot(path: Path, step: int | None = None) -> Path:
    """A model folder itself, or a run's snapshot: by default, the newest."""
    if (path / "config.json").is_file():
        require(step is None, f"{path} is one snapshot, so --step has nothing to choose from. Name its run.")
        return path
    snapshots = Run(path).snapshots()
    require(snapshots, f"{path} is neither a snapshot nor a run with one. Of a sweep, name one run.")
    listed = ", ".join(map(str, snapshots))
    require(step is None or step in snapshots, f"{path} has no snapshot of step {step}. It has: {listed}.")
    return snapshots[max(snapshots) if step is None else step]


def find_model(name: str) -> Path:
    """The model folder that `name` stands for: a run's newest snapshot, a folder, or a model on the Hub."""
    path = Path(name).expanduser()
    if path.exists():
        return choose_snapshot(path)

    from huggingface_hub import snapshot_download

    missing = f"{name} does not exist. Name a run directory, a snapshot, or a Hugging Face model as owner/name."
    require(name.count("/") == 1 and not path.parent.exists(), missing)  # a mistyped path is not sent to the Hub
    try:
        return Path(snapshot_download(name, allow_patterns=["config.json", "tokenizer.json", WEIGHTS]))
    except Exception as error:  # the Hub client's errors have no common base
        raise UserError(f"{missing} The Hub said: {str(error).splitlines()[0]}") from error


def verified_record(folder: Path) -> dict[str, Any]:
    require((folder / SNAPSHOT_RECORD).is_file(), f"{folder} is not a snapshot: it has no {SNAPSHOT_RECORD}.")
    record = read_json(folder / SNAPSHOT_RECORD, VERSION)
    for name, digest in record["xxh128"].items():
        intact = Path(name).name == name and (folder / name).is_file() and file_digest(folder / name) == digest
        require(intact, f"{folder / name} is missing or has changed since it was written. Copy it again.")
    return record
