"""Starting a run from the steps that it shares with another. Until the rate decays, length changes nothing."""

import logging
import math
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vintagelm.analysis import dynamics
from vintagelm.errors import UserError, require
from vintagelm.files import atomic, write_text
from vintagelm.training import checkpoints
from vintagelm.training.config import LENGTH_KEYS
from vintagelm.training.job import Job
from vintagelm.training.recovery import Rollbacks, abandoned_by
from vintagelm.training.run import ROUTINE_EVENTS, Run, json_lines
from vintagelm.training.schedule import stable_steps

log = logging.getLogger(__name__)

MAY_DIFFER = (*(f"train.{key}" for key in LENGTH_KEYS), "optim.decay_share", "optim.final_lr_ratio")


def keep_stable_end(run: Run, step: int, state: dict[str, Any] | None = None) -> None:
    """Keep the last stable step, from `state` or its checkpoint, and a step early enough for a branch's rollbacks."""
    found = run.checkpoints()
    shutil.rmtree(run.stable.path, ignore_errors=True)  # from before a rollback
    with atomic(run.stable.path) as partial:
        kept = Run(partial)
        partial.mkdir()
        shutil.copyfile(run.metrics_path, kept.metrics_path)  # a resume may cut the run's own back
        if state:
            checkpoints.save(kept, state, keep=2)
        anchor = max((each for each in found if each <= step - checkpoints.REACH), default=step)
        for each in {anchor, step} & found.keys():
            _link(found[each], kept.checkpoint_path(each))


def branch(job: Job) -> None:
    """Give a new run the record and the checkpoint of the last step that it shares with `branch_from`."""
    run, parent = job.run, Run(Path(str(job.config.branch_from)).expanduser())
    if run.checkpoints() or run.read("rollbacks") or run.read("branch"):
        return
    shared = _shared_steps(job, parent)
    saved = dict(sorted((parent.stable.checkpoints() | parent.checkpoints()).items()))
    _require_checkpoint(job, parent, list(saved), shared)

    # A rollback that was decided during the parent's decay changed steps that this run would have left alone.
    entries, events = Rollbacks.of(parent).entries, parent.events()
    decided = [event for event in events if event["kind"] == "rollback"][: len(entries)]
    inherited = next((index for index, event in enumerate(decided) if event["step"] > shared), len(decided))
    shared = min([shared, *(entry.step - 1 for entry in entries[inherited:])])
    step = next((each for each in reversed(saved) if each <= shared and checkpoints.is_sound(saved[each])), 0)
    if not step:
        log.warning(
            "Starting from the first step: the shared checkpoints of %s are rolled back or damaged.", parent.path
        )
        return

    Run(saved[step].parent.parent).copy_metrics(run, step)  # the curve beside the checkpoint, in stable/ or not
    events = [event for event in events if event["step"] <= step and event["kind"] not in (*ROUTINE_EVENTS, "rollback")]
    message = f"Branching from {parent.path}, which has taken these steps already."
    events += [*decided[:inherited], {"step": step, "kind": "branch", "message": message}]
    write_text(run.events_path, json_lines(sorted(events, key=lambda event: event["step"])))
    for number in range(1, inherited + 1):
        if (abandoned := abandoned_by(parent, number).path).exists():
            _link(abandoned, abandoned_by(run, number).path)
    if inherited:
        run.write("rollbacks", {"entries": [asdict(entry) for entry in entries[:inherited]], "settled": True})
    for paths in parent.snapshots(), dynamics.tables(parent), saved:  # checkpoints last, as they mark it done
        for each, path in paths.items():
            if each <= step:
                _link(path, run.path / path.parent.name / path.name)
    run.write("branch", {"parent": str(parent.path), "step": step})
    log.info("Step %d: %s", step, message)


def _stable_end(run: Run) -> int:
    return stable_steps(run.config().optim, run.summary()["planned_steps"])


def _shared_steps(job: Job, parent: Run) -> int:
    cannot, schedule = f"Cannot branch from {parent.path}:", parent.config().optim.schedule
    changes = parent.changes(job.config, ignoring=MAY_DIFFER)
    require(not changes, f"{cannot} {'; '.join(changes)}. Only length and decay may differ; or else use init_from.")
    require(schedule == "wsd", f"{cannot} under cosine decay, no steps are shared. Use init_from.")
    require(parent.summary(), f"{cannot} it has not started.")
    require(parent.read("data")["digest"] == job.shards.digest, f"{cannot} it was trained on other tokens.")
    # Never the last step, which must validate.
    return min(_stable_end(parent), stable_steps(job.config.optim, job.steps), job.steps - 1)


def _require_checkpoint(job: Job, parent: Run, saved: list[int], shared: int) -> None:
    if saved and saved[0] <= shared:
        return
    stable = _stable_end(parent)
    share, advice = job.config.optim.decay_share, "Leave out branch_from."
    if share < 1 and (usable := [step for step in saved if step <= stable]):
        lengths = (f"train.steps={math.ceil(step / (1 - share))} from step {step}" for step in usable)
        advice = f"These would cool down: {', '.join(lengths)}. A lower optim.decay_share shortens the decay."
    raise UserError(f"The runs part after step {shared}, and {parent.path} has no checkpoint that early. {advice}")


def _link(source: Path, target: Path) -> None:
    """These files never change, so runs can share them on disk."""
    if target.exists():
        return
    with atomic(target) as partial:
        if source.is_dir():
            shutil.copytree(source, partial, copy_function=_link_file)
        else:
            _link_file(source, partial)


def _link_file(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # another disk, or a volume without hard links
        shutil.copyfile(source, target)
