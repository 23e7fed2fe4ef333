"""The base of callbacks that act between optimizer steps."""

from typing import Any

from lightning import Callback

from vintagelm.training.module import LanguageModel


class StepCallback(Callback):
    """Runs on every rank, in the order of the config. One instance serves the whole run, across rollbacks."""

    def on_start(self, model: LanguageModel) -> None:
        """Before the first step, and again after a rollback. `model.history` holds the steps up to `model.step`."""

    def on_step_end(self, model: LanguageModel) -> None:
        """After an optimizer step, and after its validation if it has one."""

    def close(self, status: str) -> None:
        """When the run has ended, for whatever reason. May come without `on_start`."""

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self.on_start(model)

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        if not model.validating_step:
            self.on_step_end(model)

    def on_validation_end(self, trainer: Any, model: Any) -> None:
        self.on_step_end(model)
