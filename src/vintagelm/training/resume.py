"""Bringing a run directory to the state of its newest sound checkpoint."""

from collections.abc import Callable

from vintagelm.errors import require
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

    if not step and not run.metrics_path.exists():
        return 0
    taken = run.steps_taken()
    if not step and taken > checkpoints.REACH:  # such as a copy made without its checkpoints
        run.copy_metrics(Run(run.path / "abandoned" / f"restart-after-{taken}"), taken)
    run.copy_metrics(run, step)
    new_branch = taken == step == run.read("branch").get("step")  # which has said so itself
    if not new_branch:
        report(step, "resume", "Resuming from its checkpoint." if step else "Starting again from the first step.")
    return step
