"""Reading a loss curve. Each reading is a function of the curve so far, used live and afterwards alike."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

HORIZON = 200  # no finding puts the onset of its trouble further back than this
PATIENCE = 50  # steps that a spike or a climb gets to pass
LEVEL_STEPS, NOISE_STEPS, RECENT_STEPS = 20, 50, 5


@dataclass(frozen=True)
class Finding:
    kind: str
    step: int  # where it was noticed
    onset: int  # where it began
    message: str
    action: str = "report"  # or "rollback", or "stop"


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """What a curve is read against."""

    vocab_size: int
    steps: int
    warmup_steps: int = 0
    epoch_steps: float = math.inf
    frequency_loss: float = math.inf  # of knowing only how common each token is
    pretrained: bool = False
    restarts: Collection[int] = ()  # first steps after rollbacks

    @property
    def guessing(self) -> float:
        return math.log(self.vocab_size)


@dataclass(frozen=True)
class Spike:
    onset: int
    base: float  # the level before it
    margin: float


@dataclass
class Curve:
    """The raw losses, and robust running figures that make each reading cheap."""

    expected: Expectations
    step: int = 0
    losses: list[float] = field(default_factory=list)  # the finite ones
    failures: list[int] = field(default_factory=list)  # steps with a non-finite loss or gradient
    validations: list[tuple[int, float, float]] = field(default_factory=list)  # step, loss, training level
    level: float = math.nan  # the median of recent losses
    changes: list[float] = field(default_factory=list)
    best: tuple[float, int] = (math.inf, 0)  # the lowest level, and the last step near it
    raised_since: int = 0
    restarted: float = -math.inf
    spike: Spike | None = None
    closed_spike: Spike | None = None  # one that ended at this step
    reported: set[str] = field(default_factory=set)

    def margin(self, noises: float) -> float:
        """A rise smaller than this is ordinary."""
        noise = median(self.changes[-NOISE_STEPS:]) if self.changes else 0.0
        return max(noises * noise, 0.1 * self.level, 0.3)

    def add(self, row: dict[str, Any]) -> None:
        self.step, self.closed_spike = row["step"], None
        if self.step in self.expected.restarts:
            self.failures, self.raised_since, self.spike, self.restarted = [], 0, None, self.step
        loss, norm, validation = (_number(row.get(key, 0)) for key in ("loss", "grad_norm", "val_loss"))
        if math.isfinite(loss + norm):
            self._add_loss(loss)
        if not math.isfinite(loss + norm + validation):
            self.failures.append(self.step)
        elif "val_loss" in row:
            self.validations.append((self.step, validation, self.level))

    def _add_loss(self, loss: float) -> None:
        if self.losses:
            ceiling = max(self.level, self.losses[-1])  # early on, the loss may still be above its level
            if not self.spike and loss > ceiling + 0.3 and loss > ceiling + (margin := self.margin(8)):
                self.spike = Spike(self.step, self.level, margin)
            if not self.spike:
                self.changes.append(abs(loss - self.losses[-1]))
        self.losses.append(loss)
        self.level = median(self.losses[-LEVEL_STEPS:])

        spike = self.spike if self.spike and self.step - self.spike.onset >= RECENT_STEPS - 1 else None
        if spike and median(self.losses[-RECENT_STEPS:]) < spike.base + spike.margin / 2:
            self.spike, self.closed_spike = None, spike
        lowest = min(self.best[0], self.level)
        self.best = (lowest, self.step if self.level < lowest + 0.05 else self.best[1])
        raised = self.level > lowest + 0.3 and self.level > lowest + self.margin(3)
        self.raised_since = (self.raised_since or self.step) if raised else 0


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def start(curve: Curve) -> Finding | None:
    if curve.step != 1 or not curve.losses or curve.expected.pretrained:
        return None
    if abs(curve.losses[0] - curve.expected.guessing) < max(1.0, 0.15 * curve.expected.guessing):
        return None
    message = (
        f"The loss starts at {curve.losses[0]:.2f}, far from ln V = {curve.expected.guessing:.2f}. Too high means "
        "large initial weights: lower model.init_std. Too low means that the targets leak into the inputs."
    )
    return Finding("bad_start", 1, 1, message)


def non_finite(curve: Curve) -> Finding | None:
    if curve.failures[-1:] != [curve.step]:
        return None
    recent = [step for step in curve.failures[-3:] if step > curve.step - LEVEL_STEPS]
    message = "The loss or the gradient is NaN or infinite"
    causes = "Likely causes: a rate far too high (lower optim.lr), or a faulty device."
    if len(recent) < 3 and curve.step < curve.expected.steps:
        return Finding("non_finite", curve.step, curve.step, f"{message}; no such update is applied. {causes}")
    return Finding("non_finite", curve.step, recent[0], f"{message} and has not cleared. {causes}", "rollback")


def spike(curve: Curve) -> Finding | None:
    if closed := curve.closed_spike:
        peak = max(curve.losses[closed.onset - curve.step - 1 :])
        message = (
            f"The loss spiked from {closed.base:.2f} to {peak:.2f} at step {closed.onset} and recovered. "
            "That is usually one odd batch, and harmless. If it recurs, check the data or lower optim.lr."
        )
        return Finding("spike", curve.step, closed.onset, message)
    # At the last step there is no time left to wait.
    patience = 2 * RECENT_STEPS if curve.step == curve.expected.steps else PATIENCE
    if not curve.spike or curve.step < curve.spike.onset + patience:
        return None
    message = (
        f"The loss spiked from {curve.spike.base:.2f} at step {curve.spike.onset} and is still {curve.level:.2f}. "
        "The rate is too high or the data is poisoned: lower optim.lr and check the data."
    )
    return Finding("lasting_spike", curve.step, curve.spike.onset, message, "rollback")


def climb(curve: Curve) -> Finding | None:
    if curve.spike or not curve.raised_since or curve.step < curve.raised_since + PATIENCE:
        return None
    if curve.step < curve.restarted + HORIZON:
        return None  # a rollback can land inside a slow climb, and needs time to undo it
    if curve.expected.pretrained and curve.best[1] <= curve.expected.warmup_steps:
        return None  # warming up again raises a trained model's loss for a while
    message = (
        f"The loss has climbed from {curve.best[0]:.2f} to {curve.level:.2f} since step {curve.best[1]}. "
        "The rate is too high or the data is poisoned: lower optim.lr and check the data. More steps will not help."
    )
    return Finding("climb", curve.step, max(curve.best[1], curve.step - HORIZON), message, "rollback")


def stuck(curve: Curve) -> Finding | None:
    guessing = curve.expected.guessing
    if curve.step < curve.expected.warmup_steps + 2 * PATIENCE or curve.spike or curve.raised_since:
        return None
    if not curve.best[0] > 0.99 * guessing or curve.expected.pretrained:
        return None
    message = (
        f"The loss is stuck at {curve.level:.2f}, no better than guessing (ln V = {guessing:.2f}): the model is not "
        "learning. Check that optim.lr is not tiny, that the text is not noise, and that the optimizer is stepping."
    )
    return Finding("stuck", curve.step, 1, message, "stop")


def collapse(curve: Curve) -> Finding | None:
    if not (curve.level < 0.03 * curve.expected.guessing and curve.step <= curve.expected.epoch_steps):
        return None
    message = (
        f"The loss is {curve.level:.2f} on text never seen before, too good to be true. Check that the targets are "
        "shifted by one, and that the corpus is not one passage repeated."
    )
    return Finding("collapse", curve.step, curve.step, message)


def plateau(curve: Curve) -> Finding | None:
    span = min(max(100, curve.step // 4), 5000)
    if curve.step % 100 or len(curve.losses) < 2 * span or curve.spike or curve.raised_since:
        return None
    earlier, later = median(curve.losses[-2 * span : -span]), median(curve.losses[-span:])
    uncertainty = median(curve.changes[-span:] or [0]) * math.sqrt(3 / span)
    if earlier - later + uncertainty > 0.002 * later:
        return None
    if later > 0.97 * curve.expected.frequency_loss:
        message = (
            f"The loss is stuck at {later:.2f}, which token frequencies alone would give: the model ignores its "
            "input. The rate is likely far too high: lower optim.lr."
        )
        return Finding("stuck", curve.step, 1, message, "stop")
    message = (
        f"The loss has stayed at {later:.2f} for {2 * span} steps. The model may have learnt what it can at this "
        "rate: the decay will still help; beyond that, try a larger model, a larger batch or a lower optim.lr."
    )
    return Finding("plateau", curve.step, curve.step - 2 * span, message)


def overfitting(curve: Curve) -> Finding | None:
    if len(curve.validations) < 3 or curve.validations[-1][0] != curve.step:
        return None
    best_step, best, best_level = min(curve.validations, key=lambda each: each[1])
    if not all(loss > 1.01 * best and level < best_level for _, loss, level in curve.validations[-2:]):
        return None
    message = (
        f"Validation loss has risen from {best:.3f} at step {best_step} to {curve.validations[-1][1]:.3f} while "
        "training loss fell: overfitting. In order: more data, fewer epochs, model.dropout, a smaller model."
    )
    return Finding("overfitting", curve.step, best_step, message)


READINGS = (start, non_finite, spike, climb, stuck, collapse, plateau, overfitting)
STATES = {"lasting_spike", "climb", "stuck", "collapse", "plateau", "overfitting"}  # these last, so are named once


def observe(curve: Curve, row: dict[str, Any]) -> list[Finding]:
    """Add a line of metrics.jsonl to the curve, and say what is new."""
    curve.add(row)
    findings = [found for reading in READINGS if (found := reading(curve)) and found.kind not in curve.reported]
    curve.reported |= STATES.intersection(found.kind for found in findings)
    return findings


def diagnose(rows: Iterable[dict[str, Any]], expected: Expectations) -> Iterator[Finding]:
    curve = Curve(expected)
    for row in rows:
        yield from observe(curve, row)
