"""Bringing a run directory to the state of its newest sound checkpoint."""

from collections.abc import Callable

from vintagelm.errors import require
from vintagelm.files import atomic
from vintagelm.training import checkpoints
from vintagelm.training.recovery import settle
from vintagelm.training.run import Run


def rewind(run: Run, report: Callable[[int, str, str], None]) -> int:
    """The step to go on from; 0 is the start. Later metrics are dropped, since the same steps will be taken again."""
    settle(run)
    step = 0
    for candidate, path in reversed(run.checkpoints().items()):
        if checkpoints.is_sound(path):
            step = candidate
            break
        path.replace(path.with_suffix(".damaged"))
        report(candidate, "damaged_checkpoint", f"{path.name} is damaged, and set aside. Going back to the one before.")

    if step or run.metrics_path.exists():
        lines = run.metrics_path.read_bytes().split(b"\n")[:-1] if run.metrics_path.exists() else []
        require(
            len(lines) >= step,
            f"{run.metrics_path} ends before the checkpoint of step {step}. Copy the whole run directory again.",
        )
        with atomic(run.metrics_path) as partial:
            partial.write_bytes(b"".join(line + b"\n" for line in lines[:step]))
        if len(lines) == step == run.read("branch").get("step"):
            return step  # a new branch, which has said so itself
        report(step, "resume", "Resuming from its checkpoint." if step else "Starting again from the first step.")
    return step
