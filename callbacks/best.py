"""Keeps RUN/best: the weights with the lowest validation loss so far, as a snapshot."""

import math
import shutil
from pathlib import Path

import torch

from vintagelm.files import read_json
from vintagelm.inference.record import VERSION
from vintagelm.inference.snapshot import write_snapshot
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import SNAPSHOT_RECORD, Row

BEST, NEXT = "best", ".best-next"


class BestSnapshot(StepCallback):
    """The folder is the only state, so the best outlasts a resume or a rollback."""

    def on_fit_start(self, trainer: object, model: LanguageModel) -> None:  # type: ignore[override]
        run, lowest = model.job.run.path, math.inf
        if model.is_first:
            _promote(run)
            if (run / BEST).exists():
                lowest = read_json(run / BEST / SNAPSHOT_RECORD, VERSION)["val_loss"]
        self.lowest = model.trainer.strategy.broadcast(lowest)
        if model.history:  # a kill may have come between this step's checkpoint and its snapshot
            self._consider(model, model.history[-1])

    def on_step_end(self, model: LanguageModel) -> None:
        self._consider(model, model.row)

    def _consider(self, model: LanguageModel, row: Row) -> None:
        if not (row.get("val_loss") or math.inf) < self.lowest:
            return
        self.lowest = row["val_loss"]
        job, weights = model.job, model.copied_weights(torch.bfloat16)
        record = {key: row[key] for key in ("step", "tokens", "loss", "val_loss", "val_bpb")}

        def write() -> None:
            write_snapshot(job.run.path / NEXT, job.model, weights, job.shards.codec, record)
            _promote(job.run.path)

        if model.is_first:
            model.writer.submit(job.run.path / BEST, write)


def _promote(run: Path) -> None:
    """One folder cannot be renamed over another. The new best is whole before the old goes, so this can be repeated."""
    if (run / NEXT).exists():
        if (run / BEST).exists():
            shutil.rmtree(run / BEST)
        (run / NEXT).rename(run / BEST)
