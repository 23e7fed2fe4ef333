"""Measures each snapshot soon after it has reached the disk."""

import logging

from vintagelm.analysis.dynamics import Probes, drop_abandoned, measure_snapshot, unmeasured
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import SNAPSHOT_RECORD

log = logging.getLogger(__name__)


class Dynamics(StepCallback):
    """The first rank loads a model of its own from the folder, so nothing that training holds is touched."""

    def __init__(self, probes: list[str] | None = None, sample_tokens: int | None = None) -> None:
        self.probes = Probes.of(probes, sample_tokens)

    def on_start(self, model: LanguageModel) -> None:
        self.waiting: list[int] = []
        if model.is_first:
            job = model.job
            drop_abandoned(job.run, model.step)
            coming = {step for step in job.config.snapshots.steps(job.steps) if step >= model.step}
            self.waiting = sorted((coming - job.run.snapshots().keys()) | set(unmeasured(job.run, self.probes)))

    def on_step_end(self, model: LanguageModel) -> None:
        if not self.waiting or model.outcome != "finished":  # a stop or a rollback is not kept waiting
            return
        if model.at_last_step:
            model.writer.wait()
        run = model.job.run
        ready = [s for s in self.waiting if s <= model.step and (run.snapshot_path(s) / SNAPSHOT_RECORD).exists()]
        for step in ready if model.at_last_step else ready[:1]:  # one at a time, as the other ranks are waiting
            try:
                measure_snapshot(model.job, step, self.probes, model.device)
            except Exception as error:  # such as no room on the device: no reason to lose a run
                log.warning("Training goes on without dynamics (%s). Run `vintagelm dynamics` afterwards.", error)
                self.waiting = []
                return
            self.waiting.remove(step)
