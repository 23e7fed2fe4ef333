"""Choosing the fast path and falling back from it, without a GPU."""

from dataclasses import replace

import pytest
import torch

from faults import callback
from vintagelm.model.decoder import Decoder
from vintagelm.model.memory import Passes
from vintagelm.training import checkpoints, module, probe
from vintagelm.training.fast_path import FastPath, candidates
from vintagelm.training.probe import Probe

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
ONE_PASS = Passes(1, 6, roomy=True)
EVERYTHING = FastPath(compiled=True, fp8=True, replayed=True)
LARGE = ["model.width=1024", "model.layers=40", "train.batch_size=4096", "precision=auto"]


@pytest.mark.parametrize(
    ("overrides", "machine", "expected"),
    [
        ([], {"device": CPU}, FastPath()),
        (["train.steps=10000000"], {"device": CPU}, FastPath(compiled=True)),
        (["train.steps=10000000", "compile=false"], {"device": CPU}, FastPath()),
        ([*LARGE, "train.steps=10000"], {"device": torch.device("mps")}, FastPath()),
        ([], {}, FastPath(replayed=True)),
        (["compile=false"], {}, FastPath()),
        ([], {"ranks": 2}, FastPath()),
        ([], {"passes": replace(ONE_PASS, roomy=False)}, FastPath()),
        (["model.dropout=0.1"], {}, FastPath()),
        (["compile=true", "precision=auto"], {}, FastPath(compiled=True, replayed=True)),
        ([*LARGE, "train.steps=100"], {}, FastPath(compiled=True)),
        ([*LARGE, "train.steps=10000"], {}, FastPath(compiled=True, fp8=True)),
        ([*LARGE, "train.steps=10000"], {"capability": (8, 6)}, FastPath(compiled=True)),
        ([*LARGE, "train.steps=10000", "precision=bf16"], {}, FastPath(compiled=True)),
        ([*LARGE, "train.steps=10000", "compile=false"], {}, FastPath()),
    ],
)
def test_what_is_worth_trying(lab, monkeypatch, overrides, machine, expected):
    machine = {"passes": ONE_PASS, "dtype": torch.bfloat16, "device": CUDA, "capability": (12, 0)} | machine
    capability = machine.pop("capability")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert candidates(lab.job(*overrides), **machine) == expected


def broken(path):
    raise RuntimeError("no kernel image\nand a long trace")


@pytest.mark.parametrize(
    ("error", "fp8_seconds", "expected", "said"),
    [
        (lambda path: 0.1 if path.fp8 else 0.01, 0.8, EVERYTHING, []),
        (
            lambda path: 0.01,
            0.99,
            replace(EVERYTHING, fp8=False),
            ["fp8: it runs at only 1.01 times the speed of bf16"],
        ),
        (lambda path: 0.5 * path.fp8, 0.8, replace(EVERYTHING, fp8=False), ["fp8: its results are off by 50%"]),
        (
            lambda path: torch.nan if path.replayed else 0,
            0.8,
            replace(EVERYTHING, replayed=False),
            ["CUDA graphs: its results are off by nan%"],
        ),
        (lambda path: path.compiled and broken(path), 0.8, FastPath(replayed=True), ["torch.compile: no kernel image"]),
    ],
)
def test_a_part_that_fails_is_left_out_and_named(lab, monkeypatch, error, fp8_seconds, expected, said):
    warnings = []
    monkeypatch.setattr(probe.log, "warning", lambda text, *values: warnings.append(text % values))
    monkeypatch.setattr(Probe, "error", staticmethod(error))
    monkeypatch.setattr(Probe, "_seconds", lambda self, path: fp8_seconds if path.fp8 else 1)
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(EVERYTHING) == expected
    assert warnings == [f"Training without {each}" for each in said]


def test_a_kernel_that_does_not_compile_gives_way_to_the_compiler(lab, monkeypatch):
    monkeypatch.setattr(Probe, "_fastest_attention", lambda self: "cuDNN")
    monkeypatch.setattr(Probe, "error", staticmethod(lambda path: bool(path.attention) and broken(path)))
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(FastPath(compiled=True)) == FastPath(compiled=True)


def test_the_probe_sees_a_fault_in_one_small_tensor(lab, monkeypatch):
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: path.fp8 and spoil(decoder.blocks[0].mlp_norm))

    def spoil(norm):
        norm.weight.register_hook(lambda gradient: -gradient)

    assert Probe(lab.job(), 2, torch.float32, CPU).error(FastPath(fp8=True)) > probe.FP8_ERROR


@pytest.mark.parametrize("began_with_fp8", [True, False, None])
def test_a_resumed_run_keeps_its_rounding(lab, monkeypatch, began_with_fp8):
    """None stands for a checkpoint from before there was fp8."""
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: None)
    monkeypatch.setattr(Probe, "verify", lambda self, wanted, fp8_if_slower: wanted)
    monkeypatch.setattr(module, "candidates", lambda *_: FastPath(fp8=bool(began_with_fp8)))
    run = lab.train(callback("Signal", step=8, name="SIGTERM"), expect="stopped")
    if began_with_fp8 is None:
        state = checkpoints.load(run.checkpoint_path(9))
        del state["fp8"]
        checkpoints.save(run, state, keep=2)
    monkeypatch.setattr(module, "candidates", lambda *_: FastPath(fp8=not began_with_fp8))
    assert checkpoints.load(lab.train().checkpoint_path(30))["fp8"] == bool(began_with_fp8)


def test_a_compiler_that_gives_wrong_gradients_is_not_used(lab, monkeypatch):
    monkeypatch.setattr(Decoder, "compile_parts", lambda self: self.norm.register_forward_hook(lambda *x: 2 * x[2]))
    assert not Probe(lab.job(), 2, torch.float32, CPU).verify(FastPath(compiled=True)).compiled


@pytest.mark.parametrize("stale", [None, "probe", "optimizer"])
def test_a_graph_that_ignores_its_new_inputs_is_not_used(lab, monkeypatch, stale):
    def ignoring(function):
        seen = []
        return lambda tensor: seen.append(tensor) or function(seen[:2][-1])

    for name in ("probe", "optimizer"):
        monkeypatch.setattr(f"vintagelm.training.{name}.Replayed", ignoring if name == stale else lambda each: each)
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(FastPath(replayed=True)).replayed == (stale is None)


def test_fp8_products_are_close_to_plain_ones_and_survive_zero_weights():
    from vintagelm.training import fp8

    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in [(2, 16, 32), (48, 32), (48,)])
    inputs = [each.requires_grad_() for each in (x, weight, bias)]
    ours, plain = fp8.linear(*inputs), torch.nn.functional.linear(*inputs)
    small = 1e-9 * plain.detach()  # as a loss averaged over a large batch gives
    pairs = zip(torch.autograd.grad(ours, inputs, small), torch.autograd.grad(plain, inputs, small), strict=True)
    for each, expected in [(ours, plain), *pairs]:
        assert (each - expected).norm() < 0.08 * expected.norm()  # gradients keep two bits
    assert not ours.equal(plain)
    assert fp8.linear(x, torch.zeros_like(weight), None).eq(0).all()
