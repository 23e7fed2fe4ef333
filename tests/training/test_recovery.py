"""Faults caused in real runs, and what the guard does about them."""

import math
import signal
import weakref

import pytest

from faults import callback, data
from runs import final_weights, identical, kinds
from vintagelm.training.module import LanguageModel
from vintagelm.training.recovery import Rollback, Rollbacks
from vintagelm.training.run import Run

LONG = ("train.steps=200", "validation.every=100", "snapshots.every=40", "checkpoint.every=30", "snapshots.early=false")
POISON = data("Poisoned", first=90, last=140)


def test_one_bad_batch_is_named_and_left_alone(lab):
    run = lab.train(*LONG, data("Poisoned", first=150, last=150))
    [event] = run.events()
    assert (event["kind"], event["onset"]) == ("spike", 150)
    job = lab.job(*LONG)
    assert event["documents"] == [row["id"] for row in job.documents(150, Rollbacks())]
    assert event["documents"][0] in event["message"]


def test_poisoned_data_is_skipped_even_with_a_kill_in_the_rollback(lab):
    run = lab.train(*LONG, POISON, name="straight")
    assert kinds(run) == ["lasting_spike", "rollback", "resume"]
    assert Rollbacks.of(run).entries == (Rollback(step=80, skipped=61, lr_scale=1.0),)
    assert [row["step"] for row in run.metrics()] == list(range(1, 201))
    abandoned = Run(run.path / "abandoned" / "rollback-1")
    assert [row["step"] for row in abandoned.metrics()] == list(range(80, 141))
    assert (list(abandoned.snapshots()), list(run.snapshots())) == ([80, 120], [40, 80, 120, 160, 200])
    assert run.summary()["val_loss"] == pytest.approx(lab.train(*LONG, name="healthy").summary()["val_loss"], rel=0.02)

    lab.command(*LONG, POISON, callback("KillInRollback"), expect=-signal.SIGKILL)
    assert identical(lab.train(*LONG, POISON), run)
    assert len(Run(lab.run().path / "abandoned" / "rollback-1").metrics()) == 61
    assert kinds(lab.run()) == kinds(run)


def test_a_single_nan_step_never_reaches_the_weights(lab):
    run = lab.train("checkpoint.every=1", "checkpoint.keep=30", callback("NaNGradient", first=12, last=12))
    assert kinds(run) == ["non_finite"]
    assert run.metrics()[11]["loss"] is None
    import torch

    before, after = (torch.load(run.checkpoint_path(step), weights_only=True) for step in (11, 12))
    for part in ("weights", "optimizer"):
        torch.testing.assert_close(after[part], before[part], atol=0, rtol=0)


def test_lasting_nan_ends_as_diverged_with_the_rate_lowered_on_the_way(lab):
    settings = ("recovery.max_rollbacks=3", callback("NaNGradient", first=20, last=10**6))
    assert "has diverged" in lab.command(*settings, expect=3)
    run = lab.run()
    assert (run.summary()["status"], kinds(run)[-1]) == ("diverged", "diverged")
    assert [entry.lr_scale for entry in Rollbacks.of(run).entries] == [1, 1 / 2, 1 / 8]
    assert all(weight.isfinite().all() for weight in final_weights(run).values())
    events = run.events()
    assert "recovery.max_rollbacks=4" in lab.command(*settings, expect=3)
    assert run.events() == events


def test_a_rollback_frees_the_old_weights_before_the_device_is_used_again(lab, monkeypatch):
    weights, alive, fit_to_hardware = [], [], LanguageModel._fit_to_hardware

    def counting(model, so_far):
        alive.append(sum(weight() is not None for weight in weights))
        weights.extend(map(weakref.ref, model.decoder.parameters()))
        fit_to_hardware(model, so_far)

    monkeypatch.setattr(LanguageModel, "_fit_to_hardware", counting)
    lab.train(callback("NaNGradient", first=25, last=29), "train.steps=40")
    assert alive == [0, 0]


def test_a_faulty_device_costs_one_rollback_and_not_the_run(lab):
    lab.train(callback("Signal", step=27, name="SIGTERM"), "train.steps=40", expect="stopped")
    run = lab.train(callback("NaNGradient", first=1, last=10**6), "train.steps=40", expect="diverged")
    assert "device is likely faulty" in run.events()[-1]["message"]
    assert run.checkpoints()
    assert Rollbacks.of(lab.train("train.steps=40")).entries == (Rollback(step=19, skipped=13),)


def test_incidents_far_apart_do_not_lower_the_rate():
    rollbacks = Rollbacks()
    for onset in (500, 12_000, 22_000, 22_100):
        rollbacks = Rollbacks((*rollbacks.entries, rollbacks.next(onset, onset + 50)))
    assert [(entry.attempt, entry.lr_scale) for entry in rollbacks.entries] == [(1, 1), (1, 1), (1, 1), (2, 0.5)]


def test_a_rate_far_too_high_is_lowered_until_the_run_learns(lab):
    run = lab.train(*LONG, "optim=adamw", "optim.lr=10")
    assert Rollbacks.of(run).entries[-1].lr_scale < 0.2
    assert run.summary()["val_loss"] < math.log(384)


def test_a_run_that_learns_nothing_is_stopped(lab):
    run = lab.train(*LONG, "optim.lr=1e-9", expect="diverged")
    assert (kinds(run), run.summary()["steps"]) == (["stuck", "diverged"], 105)


def test_unshifted_targets_and_a_bad_start_are_noticed(lab):
    assert "collapse" in kinds(lab.train(*LONG, data("Unshifted")))
    assert kinds(lab.train("train.steps=2", "model.init_std=1", name="loud"))[0] == "bad_start"


def test_a_later_rollback_overrides_an_earlier_one_from_its_step_on():
    once = Rollbacks((Rollbacks().next(onset=100, noticed=150),))
    assert [once.batch_number(step) for step in (89, 90, 91)] == [88, 150, 151]
    twice = Rollbacks((*once.entries, once.next(onset=95, noticed=97)))
    assert [twice.batch_number(step) for step in (89, 90)] == [88, once.batch_number(97) + 1]
    assert [twice.in_force(step).lr_scale for step in (89, 90)] == [1, 0.5]


def test_a_signal_while_a_rollback_sets_up_stops_the_run_in_good_order(lab):
    lab.command(callback("NaNGradient", first=20, last=25), callback("SignalInSecondSetUp"), expect=143)
    assert kinds(lab.run())[-1] == "stop"
    assert max(lab.run().checkpoints()) == len(lab.run().metrics())
