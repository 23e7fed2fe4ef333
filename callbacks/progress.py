"""A progress bar in a terminal, and a line now and then in a log file."""

import logging
import time
from collections import deque

from tqdm import tqdm

from vintagelm.progress import terminal_size
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel

log = logging.getLogger(__name__)


class Progress(StepCallback):
    def __init__(self, log_seconds: float = 30) -> None:
        self.log_seconds = log_seconds
        self.bar: tqdm | None = None

    def on_start(self, model: LanguageModel) -> None:
        if not model.is_first:
            return
        job, passes, train = model.job, model.passes, model.job.config.train
        log.info(
            f"Training {job.model.parameters:,} parameters on {job.steps * train.step_tokens:,} tokens "
            f"({job.steps:,} steps, {job.steps / job.epoch_steps:.3g} epochs, {job.flops(job.steps):.3g} FLOPs) "
            f"in {job.run.path}.\n"
            f"{model.trainer.world_size} x {model.device.type}, {str(model.decoder.compute_dtype)[6:]}, "
            f"{model.fast_path}; a step is {passes.count} x {passes.rows} sequences "
            f"of {train.context} on each, with {passes.recomputed_blocks} blocks recomputed."
        )
        self.close("")
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self.bar = tqdm(total=job.steps, initial=model.step, bar_format=layout, disable=None, **terminal_size())
        self.speeds: deque[float] = deque(maxlen=20)
        self.logged_at = -self.log_seconds

    def on_step_end(self, model: LanguageModel) -> None:
        if self.bar is None:
            return
        row, job = model.row, model.job
        self.speeds.append(row["tokens_per_s"])
        speed = sorted(self.speeds)[len(self.speeds) // 2]
        left = tqdm.format_interval((job.steps - model.step) * job.config.train.step_tokens / speed)
        utilisation = f" ({row['utilisation']:.0%} of peak)" if "utilisation" in row else ""
        line = f"step {model.step}/{job.steps}, loss {row['loss']:.3f}, {speed:,.0f} tokens/s{utilisation}, {left} left"
        self.bar.set_description_str(line, refresh=False)
        self.bar.update()
        if self.bar.disable and time.monotonic() - self.logged_at >= self.log_seconds:
            self.logged_at = time.monotonic()
            log.info(line)
        if model.validating_step:
            log.info(
                f"step {model.step}: validation loss {row['val_loss']:.3f}, "
                f"perplexity {row['val_perplexity']:.4g}, {row['val_bpb']:.3f} bits per byte"
            )

    def close(self, status: str) -> None:
        if self.bar is not None:
            self.bar.close()
