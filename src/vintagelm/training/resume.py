"""Bringing a run directory to the state of its newest sound checkpoint."""

import shutil
from collections.abc import Callable

from vintagelm.errors import require
from vintagelm.files import atomic
from vintagelm.training import checkpoints
from vintagelm.training.recovery import settle
from vintagelm.training.run import Run


def rewind(run: Run, report: Callable[[int, str, str], None]) -> int:
    """The step to go on from; 0 is the start. Later metrics are dropped, since the same steps will be taken again."""
    settle(run)
    found = run.checkpoints()
    step = next((each for each in reversed(found) if checkpoints.is_sound(found[each])), 0)
    require(
        step or not found,
        f"Every checkpoint in {run.path} is damaged. Restore one, or delete them to start again from the first step.",
    )
    for damaged in (each for each in reversed(found) if each > step):
        path = found[damaged]
        path.replace(path.with_suffix(".damaged"))
        report(damaged, "damaged_checkpoint", f"{path.name} is damaged, and set aside. Going back to the one before.")
    for partial in run.path.glob("checkpoints/.*.partial"):  # a save by the clock may never come to that step again
        partial.unlink()

    if step or run.metrics_path.exists():
        lines = run.metrics_path.read_bytes().split(b"\n")[:-1] if run.metrics_path.exists() else []
        require(
            len(lines) >= step,
            f"{run.metrics_path} ends before the checkpoint of step {step}. Copy the whole run directory again.",
        )
        if not step and len(lines) > checkpoints.REACH:  # such as a copy made without its checkpoints
            with atomic(run.path / "abandoned" / f"restart-after-{len(lines)}" / "metrics.jsonl") as partial:
                shutil.copyfile(run.metrics_path, partial)
        with atomic(run.metrics_path) as partial:
            partial.write_bytes(b"".join(line + b"\n" for line in lines[:step]))
        if len(lines) == step == run.read("branch").get("step"):
            return step  # a new branch, which has said so itself
        report(step, "resume", "Resuming from its checkpoint." if step else "Starting again from the first step.")
    return step
