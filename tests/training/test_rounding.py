"""Keeping and dropping 8-bit products in the course of a run."""

import math
from unittest import mock

import pytest
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy

from faults import callback
from vintagelm.callbacks.rounding import Rounding
from vintagelm.training import checkpoints, module
from vintagelm.training.fast_path import FastPath
from vintagelm.training.probe import Probe


def fake_fp8(monkeypatch, error):
    """Products that add `error` to the mean loss."""

    def apply(path, decoder):
        if path.products:
            decoder.loss.register_forward_hook(lambda _, given, loss: loss + error * 192 * torch.is_grad_enabled())

    monkeypatch.setattr(FastPath, "apply", apply)
    monkeypatch.setattr(Probe, "verify", lambda self, wanted, fp8_if_slower: wanted)
    monkeypatch.setattr(module, "candidates", lambda *given: given[-1] or FastPath(products="fp8"))


@pytest.mark.parametrize(("error", "dropped"), [(0.002, False), (0.05, True)])
def test_eight_bits_are_dropped_once_they_move_the_loss(lab, monkeypatch, error, dropped):
    fake_fp8(monkeypatch, error)
    plain_losses = [row["loss"] - error for row in lab.train("model.dropout=0.1", name="unchecked").metrics()]
    run = lab.train("model.dropout=0.1", "callbacks.rounding.every=10")
    assert [(event["step"], event["kind"]) for event in run.events()] == [(10, "rounding"), (10, "resume")] * dropped
    errors = [row["loss"] - plain for row, plain in zip(run.metrics(), plain_losses, strict=True)]
    assert errors == pytest.approx([error] * 10 + [0 if dropped else error] * 20, abs=1e-4)
    assert checkpoints.load(run.checkpoint_path(30))["fp8"] != dropped


def test_the_drop_saves_once(lab, monkeypatch):
    fake_fp8(monkeypatch, 0.05)
    monkeypatch.setattr(checkpoints, "save", save := mock.Mock(wraps=checkpoints.save))
    run = lab.train("callbacks.rounding.every=7")
    assert [call.args[1]["step"] for call in save.call_args_list if call.args[0] == run] == [7, 14, 21, 28, 30]


def test_eight_bits_are_dropped_in_a_run_without_checkpoints(lab, monkeypatch):
    fake_fp8(monkeypatch, 0.05)
    run = lab.train("callbacks.rounding.every=10", "callbacks.checkpoints=null")
    assert [(event["step"], event["kind"]) for event in run.events()] == [(10, "rounding"), (10, "resume")]


@pytest.mark.parametrize(("signalled", "stopped"), [(9, 10), (10, 11)])
def test_a_stop_beside_the_drop_is_obeyed_and_saved(lab, monkeypatch, signalled, stopped):
    fake_fp8(monkeypatch, 0.05)
    run = lab.train("callbacks.rounding.every=10", callback("Signal", step=signalled, name="SIGTERM"), expect="stopped")
    assert max(run.checkpoints()) == stopped
    assert not checkpoints.load(run.checkpoint_path(stopped))["fp8"]


def test_a_resume_that_cannot_keep_its_rounding_says_so(lab):
    run = lab.train(callback("Signal", step=8, name="SIGTERM"), expect="stopped")
    checkpoints.save(run, checkpoints.load(run.checkpoint_path(9)) | {"fp8": True}, keep=2)
    assert "without fp8" in lab.train().events()[-1]["message"]


@pytest.mark.parametrize("began_with", ["fp8", "int8", None])
def test_a_checkpoint_tells_the_resumed_run_its_rounding(lab, monkeypatch, began_with):
    """With None, the checkpoint is made to look like one from before there were 8-bit products."""
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: None)
    monkeypatch.setattr(Probe, "verify", lambda self, wanted, fp8_if_slower: wanted)
    monkeypatch.setattr(module, "candidates", lambda *_: FastPath(products=began_with))
    run = lab.train(callback("Signal", step=8, name="SIGTERM"), expect="stopped")
    if not began_with:
        state = checkpoints.load(run.checkpoint_path(9))
        del state["fp8"], state["int8"]
        checkpoints.save(run, state, keep=2)
    monkeypatch.setattr(module, "candidates", lambda *given: given[-1])
    state = checkpoints.load(lab.train().checkpoint_path(30))
    assert (state["fp8"], state["int8"]) == (began_with == "fp8", began_with == "int8")


def test_fp8_is_timed_only_at_the_first_start(lab, monkeypatch):
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: None)
    monkeypatch.setattr(Probe, "_seconds", lambda self, path: 1 if path.products else 2)
    monkeypatch.setattr(module, "candidates", lambda *_: FastPath(compiled=True, products="fp8"))
    lab.train(callback("Signal", step=8, name="SIGTERM"), expect="stopped")
    monkeypatch.setattr(Probe, "_seconds", lambda self, path: 1)
    assert checkpoints.load(lab.train().checkpoint_path(30))["fp8"]
    assert not checkpoints.load(lab.train("train.steps=1", name="new").checkpoint_path(1))["fp8"]


def test_eight_bits_need_every_rank(lab, monkeypatch):
    fake_fp8(monkeypatch, 0)
    answers = iter([False])  # the other ranks', to the start's first question
    monkeypatch.setattr(SingleDeviceStrategy, "reduce_boolean_decision", lambda _, own, all=True: next(answers, own))
    assert not checkpoints.load(lab.train("train.steps=1").checkpoint_path(1))["fp8"]


@pytest.mark.parametrize(
    ("loss", "worth_saving", "dropped"), [(2.9, True, True), (2.9, False, False), (math.inf, True, False)]
)
def test_a_lower_loss_is_an_error_too_and_a_broken_step_is_left_to_the_guard(loss, worth_saving, dropped):
    model = mock.Mock(row={"loss": loss}, worth_saving=worth_saving, fast_path=FastPath(products="fp8"))
    rounding = Rounding(every=1, nats=0.02)
    rounding.plain_loss = 3.0
    rounding.on_step_end(model)
    assert (model.fast_path.products is None) == dropped


def test_the_last_step_is_not_checked(lab, monkeypatch):
    fake_fp8(monkeypatch, 0.05)
    assert not lab.train("train.steps=10", "callbacks.rounding.every=10").events()
