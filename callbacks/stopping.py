"""Stops all ranks at the next step boundary on SIGTERM, Ctrl-C or the time limit."""

import signal
import time

from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel

SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1  # SLURM sends the last ahead of a time limit when asked to


class Stopping(StepCallback):
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.earlier_handlers = {number: signal.getsignal(number) for number in SIGNALS}

    def on_fit_start(self, trainer: object, model: LanguageModel) -> None:  # type: ignore[override]
        """Lightning puts back the handlers that it finds now, so ours also cover the last save and a rollback."""
        self.on_start(model)

    def on_start(self, model: LanguageModel) -> None:
        """Replace Lightning's handlers, which communicate from inside the handler, save nothing and exit with 0."""
        requests = model.requests  # and not the model, which must be freed at a rollback
        for number in SIGNALS:
            signal.signal(number, lambda *_: requests.add("stop"))

    def close(self, status: str) -> None:
        for number, handler in self.earlier_handlers.items():
            signal.signal(number, handler)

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
