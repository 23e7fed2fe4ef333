"""Drops 8-bit products once they move the loss. The probe saw only fresh weights, and trained ones grow outliers."""

import math
from dataclasses import replace
from typing import Any

import torch

from vintagelm.callbacks.checkpoints import save
from vintagelm.errors import require
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import Batch, LanguageModel


class Rounding(StepCallback):
    def __init__(self, every: int, nats: float) -> None:
        require(every > 0 and nats > 0, "callbacks.rounding.every and callbacks.rounding.nats must be above 0.")
        self.every, self.nats = every, nats

    def on_train_batch_start(self, trainer: Any, model: Any, batch: Batch, *_: Any) -> None:
        self.plain_loss = math.nan
        if model.fast_path.products and batch.step % self.every == 0 and batch.step < model.job.steps:
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                nats = torch.stack(list(map(model.decoder, batch.inputs, batch.targets, batch.dropout_seeds))).sum()
            self.plain_loss = float(trainer.strategy.reduce(nats, reduce_op="sum")) / model.job.config.train.step_tokens

    def on_step_end(self, model: LanguageModel) -> None:
        error = model.row["loss"] - self.plain_loss
        if model.worth_saving and self.nats < abs(error) < math.inf:
            message = f"Going on without {model.fast_path.products}, which now moves the loss by {error:.2g}."
            model.report(model.step, "rounding", message)
            model.fast_path = replace(model.fast_path, products=None)  # which this step's checkpoint records
            if model.outcome == "finished":
                model.end("restart", save=True)

    def on_train_end(self, trainer: Any, model: Any) -> None:
        """By way of a checkpoint, so that the run goes on exactly as a resumed one would."""
        if model.outcome == "restart":
            save(model)
