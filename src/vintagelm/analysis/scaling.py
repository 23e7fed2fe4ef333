"""The scaling law L(N, D) = E + A/N^a + B/D^b: fitting it, and how far to trust the fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from vintagelm.errors import require

HUBER = 1e-3  # errors in log loss above this count linearly, as in Hoffmann et al. (2022)
PUBLISHED_FADE = 15.39  # Muennighoff et al. (2023)
REPEATED_FROM = 1.5  # epochs
EXPONENTS = (0.02, 2.0)
RESAMPLES = 200
REACH = 10  # the factor, in size or in length, by which a prediction may lie outside the runs


class Point(NamedTuple):
    parameters: float
    tokens: float
    loss: float
    unique: float = math.inf  # tokens in an epoch

    @property
    def flops(self) -> float:
        return 6 * self.parameters * self.tokens


def fresh_tokens(tokens: Any, unique: Any, fade: float = PUBLISHED_FADE) -> Any:
    """What `tokens` are worth as new text. Each further `fade` epochs make a repeat worth e times less."""
    once = np.minimum(tokens, unique)
    return once * (1 - fade * np.expm1((1 - tokens / once) / fade))


@dataclass(frozen=True)
class Law:
    E: float
    A: float
    B: float
    a: float
    b: float
    fade: float = PUBLISHED_FADE

    def loss(self, parameters: Any, tokens: Any, unique: Any = math.inf) -> Any:
        return self.E + self.A / parameters**self.a + self.B / fresh_tokens(tokens, unique, self.fade) ** self.b

    def optimum(self, flops: float) -> tuple[float, float]:
        """The parameters and tokens with the lowest loss for this compute, given all the text they need."""
        parameters = (self.a * self.A / (self.b * self.B) * (flops / 6) ** self.b) ** (1 / (self.a + self.b))
        return parameters, flops / 6 / parameters


@dataclass(frozen=True)
class Fit:
    law: Law
    points: Sequence[Point]
    resampled: Sequence[Law]

    def interval(self, quantity: Callable[[Law], float]) -> tuple[float, float]:
        """The middle 90% over the bootstrap."""
        low, high = np.percentile([quantity(law) for law in self.resampled], [5, 95])
        return float(low), float(high)

    @property
    def error(self) -> float:
        """The mean relative error on the fitted runs."""
        return float(np.mean([abs(self.law.loss(p.parameters, p.tokens, p.unique) / p.loss - 1) for p in self.points]))

    def doubts(self) -> list[str]:
        doubts = []
        if self.error > 0.02:
            doubts.append(f"The law misses its own runs by {self.error:.1%} on average. Tune the rate at each size.")
        for name, axis in ("a", "sizes"), ("b", "lengths"):
            value, (low, high) = getattr(self.law, name), self.interval(attrgetter(name))
            if high - low > value or not 1.01 * EXPONENTS[0] < value < 0.99 * EXPONENTS[1]:
                doubts.append(f"These runs do not fix {name}, and so not the best size either. Add more {axis}.")
        return doubts

    def doubts_at(self, parameters: float, tokens: float, unique: float = math.inf) -> list[str]:
        """Why a prediction for this run should not be relied on, if it should not."""
        doubts = []
        for name, value in ("parameters", parameters), ("tokens", tokens):
            seen = [getattr(point, name) for point in self.points]
            if (beyond := max(value / max(seen), min(seen) / value)) > REACH:
                doubts.append(f"{value:.3g} {name} is a factor of {beyond:,.0f} outside the fitted runs.")
        low, high = self.interval(lambda law: law.loss(parameters, tokens, unique))
        if high > 1.1 * low:
            doubts.append(f"The predicted loss may lie anywhere from {low:.3f} to {high:.3f}.")
        return [f"The runs do not support this prediction: {doubt}" for doubt in doubts]


def fits_repeats(points: Sequence[Point]) -> bool:
    """Whether the runs can say what a repeat is worth: that takes some with repeats and some without."""
    repeated = sum(point.tokens > REPEATED_FROM * point.unique for point in points)
    return 3 <= repeated <= len(points) - 3


def fit_law(points: Sequence[Point]) -> Fit:
    _require_support(points)
    objective = _Objective(points)
    everything = np.ones(len(points))
    starts = sorted(objective.starts(), key=lambda start: objective(start, everything)[0])[:8]
    best = min((objective.solve(start, everything) for start in starts), key=lambda result: result.fun).x
    counts = np.random.default_rng(0).multinomial(len(points), everything / len(points), RESAMPLES)
    return Fit(objective.law(best), points, [objective.law(objective.solve(best, each).x) for each in counts])


def _require_support(points: Sequence[Point]) -> None:
    cannot = "These runs cannot support a scaling law:"
    require(len(points) >= 8, f"{cannot} it takes 8 finished runs of different size or length, not {len(points)}.")
    logs = np.log([point[:2] for point in points]).T
    for values, name in zip(logs, ("sizes", "lengths"), strict=True):
        spread = np.sum(np.diff(np.sort(values)) > 0.02) >= 2 and np.ptp(values) >= math.log(3)
        require(spread, f"{cannot} it takes three {name} or more, the largest at least three times the smallest.")
    require(
        abs(np.corrcoef(logs)[0, 1]) < 0.98,
        f"{cannot} size and length change together, so their effects cannot be told apart. Add another length a size.",
    )


class _Objective:
    """Huber loss on log loss, over (log E, log A, log B, a, b, log fade). N and D are centred, for conditioning."""

    def __init__(self, points: Sequence[Point]) -> None:
        parameters, self.tokens, self.losses, self.unique = np.array(points, dtype=float).T
        self.centres = np.log(parameters).mean(), np.log(self.tokens).mean()
        self.sizes = np.log(parameters) - self.centres[0]
        fades = np.log([0.1, 1000] if fits_repeats(points) else [PUBLISHED_FADE] * 2)
        level = math.log(self.losses.max())
        self.bounds = [*[(level - 15, level + 5)] * 3, EXPONENTS, EXPONENTS, tuple(fades)]

    def lengths(self, log_fade: float) -> np.ndarray:
        return np.log(fresh_tokens(self.tokens, self.unique, math.exp(log_fade))) - self.centres[1]

    def __call__(self, x: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = self.lengths(x[5])
        floor, size, data = math.exp(x[0]), np.exp(x[1] - x[3] * self.sizes), np.exp(x[2] - x[4] * lengths)
        total = floor + size + data
        error = np.log(total / self.losses) / HUBER
        slope = error.clip(-1, 1)
        by_fade = -x[4] * data * (self.lengths(x[5] + 1e-6) - lengths) / 1e-6
        terms = np.array([np.full_like(size, floor), size, data, -size * self.sizes, -data * lengths, by_fade])
        return weights @ (slope * (error - slope / 2)), terms @ (weights * slope / total) / HUBER

    def starts(self) -> list[np.ndarray]:
        """Given the exponents, the law is linear in E, A and B."""
        starts, fade = [], math.log(PUBLISHED_FADE)
        for a, b in product(np.geomspace(0.05, 1.5, 10), repeat=2):
            terms = np.stack([np.ones_like(self.sizes), np.exp(-a * self.sizes), np.exp(-b * self.lengths(fade))], 1)
            scales = nnls(terms / self.losses[:, None], np.ones_like(self.losses))[0]
            starts.append(np.array([*np.log(np.maximum(scales, 0.01 * self.losses.min())), a, b, fade]))
        return starts

    def solve(self, start: np.ndarray, weights: np.ndarray) -> Any:
        # With the default tolerance a resample stops close to where it began, and the intervals come out too narrow.
        options = {"ftol": 1e-12, "maxiter": 500}
        return minimize(self, start, (weights,), "L-BFGS-B", jac=True, bounds=self.bounds, options=options)

    def law(self, x: np.ndarray) -> Law:
        scales = np.exp([x[0], x[1] + x[3] * self.centres[0], x[2] + x[4] * self.centres[1]]).tolist()
        return Law(scales[0], scales[1], scales[2], float(x[3]), float(x[4]), math.exp(x[5]))
