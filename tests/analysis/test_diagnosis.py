"""Each reading on a synthetic curve, and silence on healthy ones."""

import math
import random
from itertools import pairwise

import pytest

from vintagelm.analysis.diagnosis import HORIZON, Expectations, diagnose

VOCABULARY, STEPS = 1000, 1500


def healthy(step):
    return 2.5 + (math.log(VOCABULARY) - 2.5) / (1 + (step - 1) / 20) ** 0.4


def read(loss=healthy, noise=0.03, seed=0, extra=lambda step: {}, **expected):
    draw = random.Random(seed)
    rows = [{"step": step, "loss": loss(step) + draw.gauss(0, noise), **extra(step)} for step in range(1, STEPS + 1)]
    findings = list(diagnose(rows, Expectations(**{"vocab_size": VOCABULARY, "steps": STEPS} | expected)))
    assert all(found.step - found.onset <= HORIZON for found in findings if found.action == "rollback")
    return findings


def first(findings):
    return findings[0].kind, findings[0].onset, findings[0].step, findings[0].action


@pytest.mark.parametrize("noise", [0.005, 0.03, 0.1, 0.3])
def test_healthy_curves_raise_nothing(noise):
    assert [found for seed in range(10) for found in read(noise=noise, seed=seed)] == []


def test_a_bump_from_2_67_to_2_81_is_no_fault():
    points = [4.94, 2.88, 2.67, 2.81, 2.60, 2.52, 2.48, 2.54, 2.43]  # every 50 steps
    losses = [left + (right - left) * part / 50 for left, right in pairwise(points) for part in range(50)]
    for series in (losses, points):
        rows = [{"step": step, "loss": loss} for step, loss in enumerate(series, 1)]
        assert list(diagnose(rows, Expectations(vocab_size=112, steps=len(rows)))) == []


def test_a_start_far_from_ln_v():
    assert first(read(lambda step: 3 * healthy(step)))[0] == "bad_start"
    assert read(lambda step: healthy(step + 50), pretrained=True) == []


def test_stuck():
    assert first(read(lambda step: math.log(VOCABULARY), warmup_steps=20)) == ("stuck", 1, 120, "stop")


def test_a_spike_that_recovers():
    [found] = read(lambda step: healthy(step) + (3 * 0.8 ** (step - 700) if step >= 700 else 0))
    assert (found.kind, found.onset, found.action) == ("spike", 700, "report")


@pytest.mark.parametrize(("onset", "noticed"), [(700, 750), (STEPS - 20, STEPS)])
def test_a_spike_that_does_not(onset, noticed):
    findings = read(lambda step: healthy(step) + 2 * (step >= onset))
    assert first(findings) == ("lasting_spike", onset, noticed, "rollback")


@pytest.mark.parametrize("slope", [0.001, 0.01])
def test_a_long_climb(slope):
    findings = [
        each for each in read(lambda step: healthy(step) + slope * max(0, step - 600)) if each.kind != "plateau"
    ]
    assert (findings[0].kind, findings[0].action) == ("climb", "rollback")


@pytest.mark.parametrize("fault", [{"loss": None}, {"loss": math.inf}, {"grad_norm": math.nan}])
def test_non_finite(fault):
    findings = read(extra=lambda step: fault if step in (300, 700, 701, 703) else {})
    assert [(found.kind, found.onset, found.action) for found in findings] == [
        *[("non_finite", step, "report") for step in (300, 700, 701)],
        ("non_finite", 700, "rollback"),
    ]


def test_a_plateau_is_named_once():
    assert [found.kind for found in read(lambda step: healthy(min(step, 400)))] == ["plateau"]


def test_a_plateau_at_the_level_of_token_frequencies_ends_the_run():
    assert first(read(lambda step: healthy(min(step, 10)), frequency_loss=healthy(10)))[::3] == ("stuck", "stop")


def test_a_rollback_does_not_forgive_a_climb():
    findings = read(lambda step: healthy(min(step, 600)) + min(0.6, 0.002 * max(0, step - 600)), restarts={800})
    assert [found.step for found in findings if found.kind == "climb"] == [1000]


def test_overfitting():
    def validation(turn):
        return lambda step: {} if step % 100 else {"val_loss": healthy(step) + 0.002 * max(0, step - turn)}

    assert first(read(extra=validation(600))) == ("overfitting", 600, 800, "report")
    assert read(extra=validation(STEPS)) == []


def test_a_loss_near_zero_is_suspect_only_on_fresh_text():
    def falling(step):
        return math.log(VOCABULARY) * 0.99**step

    assert first(read(falling, noise=0))[0] == "collapse"
    assert "collapse" not in [found.kind for found in read(falling, noise=0, epoch_steps=50)]
