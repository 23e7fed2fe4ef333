"""95% intervals for observations that come in groups, such as the passages of a book or the samples of an opening."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

RESAMPLES = 4000
FEWEST_GROUPS = 8  # with fewer, a bootstrap interval is much too narrow


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        if self.value is None:
            return "-"
        return f"{self.value:{spec}}" + ("" if self.low is None else f" [{self.low:{spec}}, {self.high:{spec}}]")


def bootstrap_ratio(groups: Sequence[Hashable], *columns: ArrayLike) -> Estimate:
    """sum(a) / sum(b) of the columns a, b; or of a, b, c, d, that ratio minus sum(c) / sum(d). Groups are resampled.

    Plain percentiles cover too little with 20 groups, so they are moved out as a t interval is from a normal one.
    """
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    index, count = [numbers[group] for group in groups], len(numbers)
    sums: np.ndarray = np.stack([np.bincount(index, np.asarray(column, float)) for column in columns], axis=1)

    def statistic(totals: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = totals[..., ::2] / totals[..., 1::2]
            return ratios[..., 0] - ratios[..., 1:].sum(axis=-1)

    value = float(statistic(sums.sum(axis=0)))
    if not np.isfinite(value) or count < FEWEST_GROUPS:
        return Estimate(value if np.isfinite(value) else None)
    random, chunks = np.random.default_rng(0), np.array_split(np.arange(RESAMPLES), 1 + count // 1000)
    draws = np.concatenate([statistic(sums[random.integers(count, size=(len(c), count))].sum(axis=1)) for c in chunks])
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    return Estimate(value, *np.quantile(draws[np.isfinite(draws)], [tail, 1 - tail]).tolist())
