"""The scaling law L(N, D) = E + A/N^a + B/D^b: fitting it, and how far to trust the fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares, nnls

from vintagelm.errors import require

HUBER = 1e-3  # errors in log loss above this count linearly, as in Hoffmann et al. (2022)
PUBLISHED_FADE = 15.39  # Muennighoff et al. (2023)
REPEATED_FROM = 1.5  # epochs
SCALES, EXPONENTS, FADES = (1e-6, math.inf), (0.02, 2.0), (0.1, 1000.0)  # the bounds of the fit
RESAMPLES = 200
MOST_STEPS = 150  # of the solver, which needs about 40 unless the runs follow no law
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
    centre = Point(*np.exp(np.log(points).mean(0)))
    runs = np.array(points, dtype=float) / [centre.parameters, centre.tokens, 1, centre.tokens]  # for conditioning

    def uncentred(terms: np.ndarray) -> Law:
        law = Law(*terms.tolist())
        return replace(law, A=law.A * centre.parameters**law.a, B=law.B * centre.tokens**law.b)

    fade = [PUBLISHED_FADE] if fits_repeats(points) else []  # otherwise it is no term of the fit
    solved = (_solve(np.array([*start, *fade]), runs) for start in _starts(runs))
    best = min(solved, key=attrgetter("cost")).x
    resamples = np.random.default_rng(0).choice(runs, (RESAMPLES, len(runs)))
    return Fit(uncentred(best), points, [uncentred(_solve(best, each).x) for each in resamples])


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


def _starts(runs: np.ndarray) -> list[list[float]]:
    """The best few of a grid of exponents. Given those, the law is linear in E, A and B."""
    parameters, tokens, losses, unique = runs.T
    starts = []
    for a, b in product(np.geomspace(0.05, 1.5, 10), repeat=2):
        columns = np.array([np.ones_like(losses), parameters**-a, fresh_tokens(tokens, unique) ** -b]) / losses
        starts.append([*np.maximum(nnls(columns.T, np.ones_like(losses))[0], 0.01 * losses.min()), a, b])
    return sorted(starts, key=lambda start: abs(_log_errors(np.array(start), runs)).sum())[:8]


def _log_errors(terms: np.ndarray, runs: np.ndarray) -> np.ndarray:
    parameters, tokens, losses, unique = runs.T
    return np.log(Law(*terms).loss(parameters, tokens, unique) / losses)


def _solve(start: np.ndarray, runs: np.ndarray) -> Any:
    bounds = np.array([SCALES, SCALES, SCALES, EXPONENTS, EXPONENTS, FADES])[: len(start)].T
    return least_squares(
        _log_errors, start, bounds=bounds, loss="huber", f_scale=HUBER, max_nfev=MOST_STEPS, args=[runs]
    )
