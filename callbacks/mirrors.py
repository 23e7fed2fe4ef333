"""Copies of the run's record in TensorBoard and Weights & Biases. Their failure never stops training."""

import logging
import uuid
from collections.abc import Callable
from typing import Any

from vintagelm.training.callback import StepCallback
from vintagelm.training.job import Job
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import Row

log = logging.getLogger(__name__)


class Mirror(StepCallback):
    """Not handed to the Trainer as a logger, because the Trainer would let its errors end the run."""

    opened = failed = False

    def open(self, job: Job, step: int) -> None:
        raise NotImplementedError

    def write(self, row: Row, events: list[Row]) -> None:
        raise NotImplementedError

    def finish(self, status: str) -> None:
        raise NotImplementedError

    def on_start(self, model: LanguageModel) -> None:
        self.events_sent = 0
        if model.is_first:
            self._attempt(self.open, model.job, model.step)
            self.opened = True

    def on_step_end(self, model: LanguageModel) -> None:
        if model.is_first:
            self._attempt(self.write, model.row, model.events[self.events_sent :])
            self.events_sent = len(model.events)

    def close(self, status: str) -> None:
        if self.opened:
            self._attempt(self.finish, status)

    def _attempt(self, action: Callable[..., None], *arguments: Any) -> None:
        try:
            if not self.failed:
                action(*arguments)
        except Exception as error:
            self.failed = True
            log.warning("Training goes on without %s, which failed: %s", type(self).__name__, error)


class TensorBoard(Mirror):
    def open(self, job: Job, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.close("")
        self.writer = SummaryWriter(str(job.run.path / "tensorboard"), purge_step=step + 1)  # hides replayed steps

    def write(self, row: Row, events: list[Row]) -> None:
        for key in row.keys() - {"step"}:
            self.writer.add_scalar(key, row[key], row["step"])
        for event in events:
            self.writer.add_text(event["kind"], f"    {event['message']}", event["step"])  # indented: not Markdown

    def finish(self, status: str) -> None:
        self.writer.close()


class WandB(Mirror):
    def __init__(self, project: str, entity: str | None, timeout_seconds: float) -> None:
        self.project, self.entity, self.timeout_seconds = project, entity, timeout_seconds

    def open(self, job: Job, step: int) -> None:
        import wandb

        if self.opened:
            return
        identity = job.run.read("wandb") or {"id": uuid.uuid4().hex[:12]}
        job.run.write("wandb", identity)  # so that every resume continues one W&B run

        def start(**settings: Any) -> Any:
            return wandb.init(
                id=identity["id"],
                project=self.project,
                entity=self.entity,
                name=job.run.path.resolve().name,
                dir=job.run.path,
                config=job.config.plain(),
                settings=wandb.Settings(silent=True, console="off", finish_timeout=self.timeout_seconds, **settings),
            )

        try:
            if not wandb.login(prompt=False, verify=False):
                raise wandb.errors.UsageError("there is no API key")
            self.run = start(resume="allow", init_timeout=self.timeout_seconds)
        except wandb.errors.Error as error:
            log.warning("W&B is offline (%s). Upload later with `wandb sync %s/wandb/offline-*`.", error, job.run.path)
            wandb.teardown()
            self.run = start(mode="offline")
        self.run.define_metric("*", step_metric="step")  # W&B's own step cannot go back

    def write(self, row: Row, events: list[Row]) -> None:
        self.run.log(dict(row))
        for event in events:
            self.run.alert(title=event["kind"], text=f"Step {event['step']}: {event['message']}", level="WARN")

    def finish(self, status: str) -> None:
        self.run.finish(exit_code=int(status != "finished"))
