"""Stops all ranks at the next step boundary on SIGTERM, Ctrl-C or the time limit."""

import signal
import time

from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel


class Stopping(StepCallback):
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.requests: set[str] = set()

    def on_start(self, model: LanguageModel) -> None:
        model.requests |= self.requests & {"stop"}  # one that came too late for the model before a rollback
        self.requests = model.requests
        # These replace Lightning's handlers, which communicate from inside the handler, save nothing and exit with 0.
        # SLURM sends SIGUSR1 ahead of a time limit when asked to.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            signal.signal(number, lambda *_: model.requests.add("stop"))

    def on_step_end(self, model: LanguageModel) -> None:
        hours = model.job.config.train.max_hours
        if time_is_up := hours and time.monotonic() - self.started > 3600 * hours:
            model.requests.add("stop")
        if model.outcome == "rollback" and "stop" in model.agreed:
            model.end("stopped", save=False)  # the next start carries the rollback out
        elif model.outcome == "finished" and "stop" in model.agreed and not model.at_last_step:
            reason = f"after train.max_hours={hours:g}" if time_is_up else "as asked"
            model.report(model.step, "stop", f"Stopping {reason}. The same command resumes.")
            model.end("stopped", save=True)
