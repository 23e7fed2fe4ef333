"""Adds the compute spent, and the share of the device's peak, to each step's metrics."""

import torch

from vintagelm.analysis.devices import peak_flops
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel


class Flops(StepCallback):
    def on_start(self, model: LanguageModel) -> None:
        self.per_token = model.job.model.flops_per_token(model.job.config.train.context)
        rated = model.device.type == "cuda" and model.decoder.compute_dtype == torch.bfloat16
        self.peak = peak_flops(torch.cuda.get_device_name(model.device)) if rated else None

    def on_step_end(self, model: LanguageModel) -> None:
        row = model.row
        row["flops"] = float(model.job.flops(model.step))  # a float, since a long run outgrows 64-bit integers
        row["flops_with_attention"] = float(self.per_token * row["tokens"])
        if self.peak:
            row["utilisation"] = self.per_token * row["tokens_per_s"] / (self.peak * model.trainer.world_size)
