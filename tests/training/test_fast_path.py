"""Choosing the fast path and falling back from it, without a GPU."""

from dataclasses import replace
from unittest import mock

import pytest
import torch

from vintagelm.cli._settings import read_settings
from vintagelm.model import attention
from vintagelm.model.decoder import MLP, Decoder
from vintagelm.model.loss import NextTokenLoss
from vintagelm.model.memory import Passes
from vintagelm.training import fp8, int8, module, probe
from vintagelm.training.fast_path import FastPath, candidates
from vintagelm.training.probe import Probe

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
ONE_PASS = Passes(1, 6, roomy=True)
EVERYTHING = FastPath(compiled=True, products="fp8", replayed=True)
COMPILED, INT8, FP8 = (FastPath(compiled=True, products=each) for each in (None, "int8", "fp8"))
PLAIN_CPU = {"device": CPU, "dtype": torch.float32}
LARGE = ["model.width=1024", "model.layers=40", "train.batch_size=4096", "precision=auto"]
MIDDLING, LONG = (["precision=auto", "train.steps=null", f"train.flops={flops}"] for flops in (2e13, 5e13))
SKYLAKE = PLAIN_CPU | {"cpu": {"avx2", "avx512"}}


def pretend_cpu(monkeypatch, features):
    for name in ("avx2", "avx512", "vnni"):
        monkeypatch.setattr(torch.cpu, f"_is_{name}_supported", lambda name=name: name in features)


@pytest.mark.parametrize(
    ("overrides", "machine", "expected"),
    [
        ([], {"device": CPU}, FastPath()),
        (["train.steps=10000000"], {"device": CPU}, COMPILED),
        (["train.steps=10000000", "compile=false"], {"device": CPU}, FastPath()),
        ([*LARGE, "train.steps=10000"], {"device": torch.device("mps")}, FastPath()),
        ([], {}, FastPath(replayed=True)),
        (["compile=false"], {}, FastPath()),
        ([], {"ranks": 2}, FastPath()),
        ([], {"passes": replace(ONE_PASS, roomy=False)}, FastPath()),
        (["model.dropout=0.1"], {}, FastPath()),
        (["compile=true", "precision=auto"], {}, FastPath(compiled=True, replayed=True)),
        ([*LARGE, "train.steps=100"], {}, COMPILED),
        ([*LARGE, "train.steps=10000"], {}, FP8),
        ([*LARGE, "train.steps=10000"], {"capability": (8, 6)}, COMPILED),
        ([*LARGE, "train.steps=10000", "precision=bf16"], {}, COMPILED),
        ([*LARGE, "train.steps=10000", "compile=false"], {}, FastPath()),
        ([*LARGE, "train.steps=10000"], {"so_far": FastPath()}, COMPILED),
        ([*LARGE, "train.steps=10000"], {"so_far": INT8}, COMPILED),
        ([*LARGE, "train.steps=1"], {"so_far": FP8}, FP8),
        (LARGE, PLAIN_CPU, INT8),
        (LARGE, {"device": CPU}, COMPILED),
        (LARGE, PLAIN_CPU | {"cpu": set()}, COMPILED),
        (LARGE, PLAIN_CPU | {"so_far": FP8}, COMPILED),
        (LARGE, PLAIN_CPU | {"passes": Passes(1, 5000)}, COMPILED),
        ([*LARGE, "precision=fp32"], PLAIN_CPU, COMPILED),
        (["precision=auto", "compile=true"], PLAIN_CPU, COMPILED),
        (["precision=auto", "model.width=128"], PLAIN_CPU, FastPath()),
        (["precision=auto", "model.width=128"], PLAIN_CPU | {"so_far": INT8}, INT8),
        ([*MIDDLING, "model.width=128"], PLAIN_CPU | {"cpu": {"avx2", "avx512", "vnni"}}, INT8),
        ([*MIDDLING, "model.width=256"], SKYLAKE, COMPILED),
        ([*LONG, "model.width=256"], SKYLAKE, INT8),
        ([*LONG, "model.width=128"], SKYLAKE, COMPILED),
        (["model.layers=8", "train.steps=30000"], PLAIN_CPU, COMPILED),
        (["model.width=2048", "train.steps=1000"], PLAIN_CPU, FastPath()),  # with far more FLOPs than the last
        ([*MIDDLING, "model.width=128"], SKYLAKE | {"so_far": INT8}, INT8),
    ],
)
def test_what_is_worth_trying(lab, monkeypatch, overrides, machine, expected):
    machine = {"passes": ONE_PASS, "dtype": torch.bfloat16, "device": CUDA, "capability": (12, 0)} | machine
    capability = machine.pop("capability")
    pretend_cpu(monkeypatch, machine.pop("cpu", {"avx2"}))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert candidates(lab.job(*overrides), **machine) == expected


def broken(path):
    raise RuntimeError("no kernel image\nand a long trace")


@pytest.mark.parametrize(
    ("error", "fp8_seconds", "expected", "said"),
    [
        (lambda path: 0.1 if path.products else 0.01, 0.8, EVERYTHING, []),
        (
            lambda path: 0.01,
            0.99,
            replace(EVERYTHING, products=None),
            ["fp8: it runs at only 1.01 times the speed of bf16"],
        ),
        (
            lambda path: 0.5 * bool(path.products),
            0.8,
            replace(EVERYTHING, products=None),
            ["fp8: its results are off by 50%"],
        ),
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
    monkeypatch.setattr(Probe, "_seconds", lambda self, path: fp8_seconds if path.products else 1)
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(EVERYTHING) == expected
    assert warnings == [f"Training without {each}" for each in said]


def test_only_eight_bits_may_be_a_fifth_off(lab, monkeypatch):
    monkeypatch.setattr(Probe, "error", lambda self, path: 0.2)
    verify = Probe(lab.job(), 2, torch.float32, CPU).verify
    assert (verify(INT8), verify(COMPILED)) == (INT8, FastPath())


def test_a_keys_bias_does_not_fail_the_probe(lab, monkeypatch):
    """Without rotation its true gradient is zero, so what it gets is all rounding."""
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: path.compiled and shift(decoder.blocks[0]))

    def shift(block):
        block.attention.key.bias.register_hook(lambda gradient: gradient + 1e-7)

    assert Probe(lab.job("model=gpt250k"), 2, torch.float32, CPU).error(COMPILED) < 1e-4


def test_a_kernel_that_does_not_compile_gives_way_to_the_compiler(lab, monkeypatch):
    monkeypatch.setattr(torch.compiler, "reset", reset := mock.Mock())
    monkeypatch.setattr(Probe, "_fastest_attention", lambda self: "cuDNN")
    monkeypatch.setattr(Probe, "error", staticmethod(lambda path: bool(path.attention) and broken(path)))
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(COMPILED) == COMPILED
    reset.assert_called_once()


def test_the_probe_sees_a_fault_in_one_small_tensor(lab, monkeypatch):
    monkeypatch.setattr(FastPath, "apply", lambda path, decoder: path.products and spoil(decoder.blocks[0].mlp_norm))

    def spoil(norm):
        norm.weight.register_hook(lambda gradient: -gradient)

    assert Probe(lab.job(), 2, torch.float32, CPU).error(FastPath(products="fp8")) > probe.EIGHT_BIT_ERROR


@pytest.mark.parametrize(("error", "expected"), [(0.1, INT8), (0.4, COMPILED)])
def test_int8_must_be_right(lab, monkeypatch, error, expected):
    monkeypatch.setattr(Probe, "error", lambda self, path: error if path.products else 0)
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(INT8) == expected


@pytest.mark.parametrize(("threads", "ranks", "expected"), [(1, 1, INT8), (2, 1, COMPILED), (1, 2, COMPILED)])
def test_more_cores_need_a_longer_run_to_repay_int8(lab, monkeypatch, threads, ranks, expected):
    pretend_cpu(monkeypatch, {"avx2"})
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    job = lab.job("precision=auto", "model.width=128", "train.steps=null", "train.flops=7e12")
    assert candidates(job, ONE_PASS, ranks=ranks, **PLAIN_CPU) == expected


@pytest.mark.parametrize(("vocabulary", "expected"), [(2**16, INT8), (2**17, COMPILED)])
def test_int8_is_not_for_more_logits_than_its_loss_can_hold(lab, monkeypatch, vocabulary, expected):
    pretend_cpu(monkeypatch, {"avx2"})
    job = lab.job(*LARGE)
    job.model = replace(job.model, vocab_size=vocabulary)
    assert candidates(job, Passes(1, 128), **PLAIN_CPU) == expected


def test_int8_is_not_for_a_pretrained_model_or_a_sweep(lab, monkeypatch):
    pretend_cpu(monkeypatch, {"avx2"})
    job = lab.job(*LARGE)
    for config in replace(job.config, init_from="gpt2"), read_settings(["-m", *lab.arguments(*LARGE)])[0].config:
        job.config = config
        assert candidates(job, ONE_PASS, **PLAIN_CPU) == COMPILED


@pytest.mark.parametrize(
    ("products", "width", "vocabulary", "in_blocks", "loss"),
    [
        ("fp8", 128, 1024, fp8.linear, NextTokenLoss),
        ("int8", 128, 1024, int8.linear, int8.Loss),
        ("int8", 128, 512, int8.linear, NextTokenLoss),
        ("int8", 64, 1024, torch.nn.functional.linear, int8.Loss),
    ],
)
def test_which_parts_get_eight_bits(lab, products, width, vocabulary, in_blocks, loss):
    decoder = Decoder(replace(lab.job().model, width=width, vocab_size=vocabulary))
    FastPath(products=products).apply(decoder)
    assert {part.product for block in decoder.blocks for part in (block.attention, block.mlp)} == {in_blocks}
    assert type(decoder.loss) is loss


def test_the_compile_cache_is_told_the_attention_kernel(lab):
    with torch.compiler.config.patch(cache_key_tag=""):
        FastPath(compiled=True, attention="cuDNN").apply(Decoder(lab.job().model))
        assert torch.compiler.config.cache_key_tag == "cuDNN"


def test_a_run_attends_with_the_chosen_kernel_and_recomputes_the_planned_blocks(lab, monkeypatch):
    attend, seen = attention.F.scaled_dot_product_attention, []

    def noting(*inputs, **options):
        seen.append(not torch.backends.cuda.math_sdp_enabled())
        return attend(*inputs, **options)

    monkeypatch.setattr(attention.F, "scaled_dot_product_attention", noting)
    monkeypatch.setattr(Probe, "_fastest_attention", lambda self: "flash")
    monkeypatch.setattr(module, "plan_passes", lambda *_: Passes(1, 6, recomputed_blocks=1))
    lab.train("train.steps=5", "model.layers=2")
    assert sum(seen) == 5 * (2 + 1)


def test_a_compiler_that_gives_wrong_gradients_is_not_used(lab, monkeypatch, caplog):
    monkeypatch.setattr(Decoder, "compile_parts", lambda self, _: self.norm.register_forward_hook(lambda *x: 2 * x[2]))
    assert not Probe(lab.job(), 2, torch.float32, CPU).verify(COMPILED).compiled
    assert "its results are off" in caplog.text  # the probe also turns down whatever raises, such as a stale mock


@pytest.mark.parametrize("stale", [None, "probe", "optimizer"])
def test_a_graph_that_ignores_its_new_inputs_is_not_used(lab, monkeypatch, caplog, stale):
    def ignoring(function):
        seen = []
        return lambda tensor: seen.append(tensor) or function(seen[:2][-1])

    for name in ("probe", "optimizer"):
        monkeypatch.setattr(f"vintagelm.training.{name}.Replayed", ignoring if name == stale else lambda each: each)
    assert Probe(lab.job(), 2, torch.float32, CPU).verify(FastPath(replayed=True)).replayed == (stale is None)
    assert ("its results are off" in caplog.text) == bool(stale)


@pytest.mark.parametrize(("on_gpu", "outputs"), [(False, [128, 32]), (True, [64, 64, 32])])
def test_a_compiled_mlp_joins_its_first_two_products_except_on_a_gpu(lab, monkeypatch, on_gpu, outputs):
    mlp, x = MLP(lab.job().model), torch.randn(2, 5, 32)
    expected = mlp.down(torch.nn.functional.silu(mlp.gate(x)) * mlp.up(x))
    mlp.product = mock.Mock(wraps=mlp.product)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(torch.Tensor, "is_cuda", on_gpu)
    torch.testing.assert_close(mlp(x), expected)
    assert [len(call.args[1]) for call in mlp.product.call_args_list] == outputs


@pytest.mark.compiles
def test_fp8_compiles_with_its_own_settings_and_passes_its_check(lab):
    assert 0.05 < Probe(lab.job(), 2, torch.bfloat16, CPU).error(FP8) < probe.EIGHT_BIT_ERROR


def test_fp8_products_are_close_to_plain_ones_and_survive_zero_weights():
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


@pytest.mark.parametrize(("size", "kept"), [(1e-5, 1e-5), (200, 200), (1e6, 256)])
def test_fp8_keeps_the_gradient_of_a_token_outside_its_sample_or_caps_it(size, kept):
    x, gradient = torch.ones(1, 32, 16, requires_grad=True), torch.ones(1, 32, 16)
    gradient[0, 1] = size
    fp8.linear(x, torch.eye(16), None).backward(gradient)
    gradient[0, 1] = kept
    torch.testing.assert_close(x.grad, gradient, rtol=0.125, atol=0)
