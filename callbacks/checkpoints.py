"""Saves the full state by steps, by the clock, on a stop, where the rate begins to decay, and at the end."""

import time
from functools import partial

from vintagelm.training import checkpoints
from vintagelm.training.branching import keep_stable_end
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.schedule import stable_steps


def save(model: LanguageModel) -> None:
    """In the background. All ranks must call it together."""
    if model.saved == (model.step, model.fast_path):
        return
    model.saved = model.step, model.fast_path
    run, keep, state = model.job.run, model.job.config.checkpoint.keep, model.copied_state()
    if model.is_first:
        model.writer.submit(run.checkpoint_path(model.step), partial(checkpoints.save, run, state, keep))


class Checkpoints(StepCallback):
    def on_start(self, model: LanguageModel) -> None:
        self.saved_at = time.monotonic()
        job = model.job
        self.stable_end = stable_steps(job.config.optim, job.steps) if job.config.optim.schedule == "wsd" else None
        if model.is_first and 0 < model.step == self.stable_end and not job.run.stable.path.exists():  # a new branch
            keep_stable_end(job.run, model.step)

    def on_step_end(self, model: LanguageModel) -> None:
        config, run = model.job.config.checkpoint, model.job.run
        model.writer.check()
        if model.worth_saving and model.step == self.stable_end:
            state = model.copied_state()
            if model.is_first:
                model.writer.submit(run.stable.path, partial(keep_stable_end, run, model.step, state))
        periodic = config.every and model.step % config.every == 0
        if model.worth_saving and (periodic or model.agreed or model.at_last_step):
            save(model)
            self.saved_at = time.monotonic()
            model.requests.discard("checkpoint")
        elif config.minutes and time.monotonic() - self.saved_at > 60 * config.minutes:
            model.requests.add("checkpoint")  # clocks differ, so the ranks agree on it in the next step
