"""Checkpoint files: writing one, finding the newest sound one, and which to keep."""

import errno
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vintagelm.analysis.diagnosis import HORIZON
from vintagelm.errors import UserError
from vintagelm.files import atomic, check_version, fsync
from vintagelm.training.recovery import LEAD_STEPS
from vintagelm.training.run import Run

VERSION = 1
REACH = HORIZON + LEAD_STEPS + 1  # the furthest that a rollback goes back


def all_finite(tensors: Iterable[Tensor]) -> bool:
    return all(tensor.sum(dtype=torch.float32).isfinite() for tensor in tensors)


def _sound(state: dict[str, Any]) -> bool:
    moments = [tensor for entry in state["optimizer"].values() for tensor in entry.values()]
    return all_finite([*state["weights"].values(), *moments])


def save(run: Run, state: dict[str, Any], keep: int) -> None:
    """`state` holds step, train_seconds, fp8, int8, and weights and optimizer by parameter name, as whole tensors."""
    if not _sound(state):
        return  # the guard meets these weights at the next step, and rolls back
    fsync(run.metrics_path)  # a checkpoint must never be ahead of the curve
    with atomic(run.checkpoint_path(state["step"])) as partial, partial.open("wb") as file:
        torch.save({"version": VERSION, **state}, file)
    found = run.checkpoints()
    for step in found.keys() - worth_keeping(list(found), keep):
        found[step].unlink()


def worth_keeping(steps: list[int], keep: int) -> set[int]:
    """The newest few, one old enough for any rollback, and the one that will take over from it."""
    boundary, oldest = max(steps) // REACH * REACH, min(steps)
    anchors = {max((step for step in steps if step <= edge), default=oldest) for edge in (boundary - REACH, boundary)}
    return {*sorted(steps)[-keep:], *anchors}


def load(path: Path) -> dict[str, Any]:
    state = torch.load(path, map_location="cpu", weights_only=True)
    check_version(path, state["version"], VERSION)
    return state


def is_sound(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not look at the checksums
            return archive.testzip() is None and _sound(load(path))
    except (UserError, MemoryError):
        raise
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # a damaged offset gives EINVAL; the rest is the disk's fault
            raise
        return False
    except Exception:  # damage can surface as nearly any error
        return False
