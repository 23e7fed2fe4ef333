"""The learning rate, as a pure function of the step."""

import math

from vintagelm.training.config import OptimConfig


def lr_factor(config: OptimConfig, step: int, steps: int) -> float:
    """The share of the peak rate for `step`, which runs from 1 to `steps`."""
    if step <= config.warmup_steps:
        return step / config.warmup_steps
    start = config.warmup_steps if config.schedule == "cosine" else stable_steps(config, steps)
    if step <= start:
        return 1.0
    done = (step - start) / (steps + 1 - start)  # just short of 1 at the end, so the last step still counts
    remaining = (1 + math.cos(math.pi * done)) / 2 if config.schedule == "cosine" else 1 - done
    return config.final_lr_ratio + (1 - config.final_lr_ratio) * remaining


def stable_steps(config: OptimConfig, steps: int) -> int:
    """The last step before warm-up/stable/decay begins to decay."""
    return max(config.warmup_steps, round(steps * (1 - config.decay_share)))
