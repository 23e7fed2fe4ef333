"""Stops all ranks at the next step boundary on SIGTERM, Ctrl-C or the time limit."""

import time
from contextlib import ExitStack

from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.signals import request_stop_on_signal


class Stopping(StepCallback):
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.earlier_handlers = ExitStack()

    def on_fit_start(self, trainer: object, model: LanguageModel) -> None:  # type: ignore[override]
        """Lightning puts back the handlers that it finds now, so ours also cover the last save and a rollback."""
        self.earlier_handlers.enter_context(request_stop_on_signal(model.requests))

    def on_start(self, model: LanguageModel) -> None:
        """Replace Lightning's handlers, which communicate from inside the handler, save nothing and exit with 0."""
        request_stop_on_signal(model.requests)  # not kept: Lightning's would hold on to the model after a rollback

    def close(self, status: str) -> None:
        self.earlier_handlers.close()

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
