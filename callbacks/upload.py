"""Keeps a copy of the run elsewhere, from which another machine can go on."""

import logging
import shlex
import threading

from vintagelm.errors import UserError, require
from vintagelm.places import Place
from vintagelm.sync import check, sync
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel

log = logging.getLogger(__name__)


class Upload(StepCallback):
    """It works from the files, in a thread of its own: training never waits for it, except to end."""

    def __init__(self, to: str | None, minutes: float, data: bool) -> None:
        require(to, "Say where the copy goes, as in callbacks.upload.to=s3://BUCKET/RUN.")
        require(0 < minutes < 1e6, f"callbacks.upload.minutes must be above zero, not {minutes}.")
        self.dest, self.seconds, self.data = Place.parse(str(to)), 60 * minutes, data
        self.ending = threading.Event()
        self.thread: threading.Thread | None = None

    def on_fit_start(self, trainer: object, model: LanguageModel) -> None:  # type: ignore[override]
        if model.is_first and not self.thread:
            self.source = Place.local(model.job.run.path)
            check(self.source, self.dest)  # wrong keys, or a copy that is further on, show before any hours are paid
            self.thread = threading.Thread(target=self._keep_copying, name="upload", daemon=True)
            self.thread.start()

    def _keep_copying(self) -> None:
        while not self.ending.is_set():
            try:
                sync(self.source, self.dest, self.data)
            except (UserError, OSError) as error:
                log.warning("Training goes on, but %s is falling behind: %s", self.dest.name, error)
            self.ending.wait(self.seconds)

    def close(self, status: str) -> None:
        if not self.thread:
            return
        log.info("Copying the rest to %s.", self.dest.name)
        self.ending.set()
        self.thread.join()
        try:
            sync(self.source, self.dest, self.data)
        except UserError as error:  # a clean exit would tell a script that the machine can go
            command = shlex.join(["vintagelm", "sync", self.source.name, self.dest.name])
            raise UserError(f"The run has {status}, but its copy is incomplete: {error} Run: {command}") from error
