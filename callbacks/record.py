"""Keeps metrics.jsonl and summary.json."""

from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import Row


class Record(StepCallback):
    model: LanguageModel | None = None
    validated: Row | None = None  # the newest step with a validation; None until the run has been rewound

    def setup(self, trainer: object, model: LanguageModel, stage: str) -> None:  # type: ignore[override]
        self.model = model if model.is_first else None

    def on_fit_start(self, trainer: object, model: LanguageModel) -> None:  # type: ignore[override]
        """Unlike `on_start`, this is also called when a kill left nothing to do but the summary."""
        self.validated = next((row for row in reversed(model.history) if "val_loss" in row), {})
        self._summarise("running")

    def on_step_end(self, model: LanguageModel) -> None:
        if model.is_first:
            model.job.run.add_metrics(model.row)
            if model.validating_step:
                self.validated = model.row
                self._summarise("running")

    def close(self, status: str) -> None:
        try:
            self._summarise(status)
        except OSError:
            if status != "stopped":  # or else the same disk has already ended the run, with a better message
                raise
        self.model = None

    def _summarise(self, status: str) -> None:
        if not self.model or self.validated is None:
            return
        job, step = self.model.job, self.model.step
        measured = {key: self.validated.get(key) for key in ("val_loss", "val_perplexity", "val_bpb")}
        summary = {
            "status": status,
            "parameters": job.model.parameters,
            "steps": step,
            "planned_steps": job.steps,
            "tokens": step * job.config.train.step_tokens,
            "epochs": step / job.epoch_steps,
            "flops": float(job.flops(step)),
            **{key: value if value is not None and value < float("inf") else None for key, value in measured.items()},
            "train_seconds": round(self.model.train_seconds, 2),
        }
        job.run.write("summary", summary)
