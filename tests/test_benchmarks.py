"""The benchmarks' own arithmetic and process handling. Nothing here is timed."""

import os
import random
import signal
from importlib import import_module

import pytest

from runs import ROOT


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


def test_the_interval_holds_the_true_median_19_times_in_20(benchmark_module):
    median_with_interval, generator = benchmark_module("throughput").median_with_interval, random.Random(0)
    intervals = [median_with_interval(generator.gauss() for _ in range(60)) for _ in range(1000)]
    assert 0.95 <= sum(low < 0 < high for low, _, high in intervals) / 1000 < 0.99
    assert median_with_interval([3, 1, 2]) == (1, 2, 3)


@pytest.mark.parametrize(
    ("needed", "expected"), [(10, (None, 20)), (35, (30, 40)), (60, (40, 60)), (61, (60, 90)), (120, (90, 120))]
)
def test_the_runs_on_either_side_of_a_loss(benchmark_module, monkeypatch, needed, expected):
    time_to_loss = benchmark_module("time_to_loss")

    def run(name, overrides, length):
        steps = int(length.partition("=")[2])
        return time_to_loss.Measurement([0.0] * steps, 0, 1 / steps)

    monkeypatch.setattr(time_to_loss, "run", run)
    assert tuple(each and len(each.step_ends) for each in time_to_loss.runs_around(1 / needed, [], 120)) == expected
    with pytest.raises(SystemExit, match="did not reach"):
        time_to_loss.runs_around(1 / 121, [], 120)


def test_a_contender_killed_while_frozen_is_named_and_the_others_finish(benchmark_module, lab, monkeypatch, capsys):
    contenders, started = benchmark_module("contenders"), []
    start = contenders._start

    def start_and_kill_the_first(*given, **options):
        if started:
            os.kill(started[0].pid, signal.SIGKILL)
        started.append(start(*given, **options))
        return started[-1]

    monkeypatch.setattr(contenders, "_start", start_and_kill_the_first)
    overrides = [each for each in lab.arguments("train.steps=3") if not each.startswith("run_dir=")]
    results = contenders.measure_in_turns(["bare-loop", "vintagelm"], overrides)
    assert {name: len(run.step_ends) for name, run in results.items()} == {"vintagelm": 3}
    assert "bare-loop failed" in capsys.readouterr().out
