"""Saves the weights as a stock Hugging Face folder, to be kept for good."""

import shutil

import torch

from vintagelm.inference.snapshot import write_snapshot
from vintagelm.training.callback import StepCallback
from vintagelm.training.checkpoints import all_finite
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import SNAPSHOT_RECORD

RECORDED = ("loss", "val_loss", "val_bpb")


class Snapshots(StepCallback):
    def on_start(self, model: LanguageModel) -> None:
        self.steps = model.job.config.snapshots.steps(model.job.steps)
        if model.step == 0:
            self.on_step_end(model)

    def on_step_end(self, model: LanguageModel) -> None:
        if model.step not in self.steps or not model.worth_saving:
            return
        job, weights, target = model.job, model.copied_weights(torch.bfloat16), model.job.run.snapshot_path(model.step)
        record = {"step": model.step, "tokens": model.step * job.config.train.step_tokens}
        record |= {key: model.row[key] for key in RECORDED if model.row.get(key, float("inf")) < float("inf")}

        def write() -> None:
            if not (target / SNAPSHOT_RECORD).exists() and all_finite(weights.values()):  # a replayed step has one
                shutil.rmtree(target, ignore_errors=True)  # what a sync that was cut off has left
                write_snapshot(target, job.model, weights, job.shards.codec, record)

        if model.is_first:
            model.writer.submit(target, write)
