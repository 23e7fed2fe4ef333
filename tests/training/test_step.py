"""The parts of a step, each against the plain computation."""

import copy
import math
import signal
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from faults import callback
from runs import SMALL, curve, distance, identical
from vintagelm.analysis.devices import peak_flops
from vintagelm.model.decoder import Decoder
from vintagelm.training import hardware
from vintagelm.training.fast_path import FastPath
from vintagelm.training.optimizer import MuonAdamW, orthogonalise
from vintagelm.training.schedule import lr_factor

CPU = torch.device("cpu")


def backward(decoder, seed=0, device="cpu"):
    tokens, targets = torch.randint(100, (2, 4, 32), generator=torch.Generator().manual_seed(seed)).to(device)
    decoder.zero_grad()
    decoder(tokens, targets, range(4)).backward()
    return torch.cat([weight.grad.flatten() for weight in decoder.parameters()])


def test_the_optimizer_equals_torchs_muon_and_adamw(lab):
    config = lab.config("optim.centre_embedding=false").optim
    ours = Decoder(SMALL).initialise(0)
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    matrices = [weight for weight in theirs.blocks.parameters() if weight.ndim == 2]
    vectors = [weight for weight in theirs.parameters() if weight.ndim == 1]
    embedding = {"params": [theirs.embedding.weight], "lr": config.lr * config.embedding_lr_ratio * 128 / 64}
    optimizers = [
        MuonAdamW(ours, config),
        torch.optim.Muon(matrices, config.lr, config.weight_decay, config.momentum),
        torch.optim.AdamW([embedding], betas=config.betas, weight_decay=config.weight_decay),
        torch.optim.AdamW(vectors, config.lr * config.vector_lr_ratio, config.betas, weight_decay=0),
    ]
    for _ in range(4):
        for weight, twin in zip(ours.parameters(), theirs.parameters(), strict=True):
            weight.grad = torch.randn_like(weight)
            twin.grad = weight.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for name, weight in ours.state_dict().items():
        assert distance(weight - start[name], theirs.state_dict()[name] - start[name]) < 0.05, name  # torch's is bf16


@pytest.mark.parametrize("tied", [True, False])
def test_centring_takes_only_the_common_shift_out_of_a_tied_embeddings_step(lab, tied):
    def step(centre):
        decoder = Decoder(replace(SMALL, tied=tied)).initialise(0)
        start = decoder.embedding.weight.detach().add_(0.5).clone()  # a pretrained one has a mean, and needs it
        backward(decoder)
        MuonAdamW(decoder, lab.config(f"optim.centre_embedding={centre}").optim).step()
        return decoder.embedding.weight.detach() - start

    plain = step(False)
    assert plain.mean(0).norm() > 0.01
    torch.testing.assert_close(step(True), plain - tied * plain.mean(0))


@pytest.mark.parametrize("shape", [(48, 48), (130, 40), (40, 130)])
@pytest.mark.parametrize("size", [1e-6, 1e3])
def test_three_steps_come_near_the_nearest_orthogonal_matrix(shape, size):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    spread = torch.logspace(0, -1.5, min(shape))
    values = torch.stack([spread, torch.ones_like(spread), spread == 1, torch.zeros_like(spread)])
    ours = orthogonalise(size * left * values[:, None] @ right, quickly=True)
    assert torch.linalg.matrix_norm(ours - left * values.sign()[:, None] @ right, 2).max() < 0.101


@pytest.mark.parametrize(("optim", "width", "ratio"), [("muon", 32, 2), ("muon", 512, 0.25), ("adamw", 512, 1)])
def test_a_wider_embedding_takes_smaller_steps_beside_muon(lab, optim, width, ratio):
    decoder = Decoder(replace(SMALL, layers=1, width=width)).initialise(0)
    config = lab.config(f"optim={optim}", "optim.weight_decay=0").optim
    start = decoder.embedding.weight.detach().clone()
    backward(decoder)
    MuonAdamW(decoder, replace(config, centre_embedding=False)).step()
    assert (decoder.embedding.weight - start).abs().median().item() == pytest.approx(ratio * config.lr, rel=1e-2)


def test_only_int8_takes_the_three_steps(lab):
    config, gradient = lab.config("optim.weight_decay=0").optim, torch.randn(64, 64)
    for products in (None, "fp8", "int8"):
        decoder = Decoder(replace(SMALL, zero_init=True)).initialise(0)
        backward(decoder)
        weight = decoder.blocks[0].attention.output.weight
        weight.grad = gradient.clone()
        FastPath(products=products).optimizer(decoder, config).step()
        assert distance(weight.detach(), -config.lr * orthogonalise(gradient[None], products == "int8")[0]) < 1e-3


def test_schedules(lab):
    muon = lab.config("optim.warmup_steps=10", "optim.decay_share=0.5", "optim.final_lr_ratio=0").optim
    assert [lr_factor(muon, step, 99) for step in (1, 10, 50, 75, 99)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])
    adamw = lab.config("optim=adamw", "optim.warmup_steps=10").optim
    assert [lr_factor(adamw, step, 109) for step in (5, 60, 109)] == pytest.approx([0.5, 0.55, 0.1], abs=1e-3)


def test_lengths(lab):
    assert lab.job("train.tokens=1000").steps == math.ceil(1000 / (6 * 32))
    job = lab.job("train.epochs=2")
    assert job.steps * 6 * 32 == pytest.approx(2 * sum(map(len, job.order.streams)), abs=8 * 32)


def test_validation_equals_transformers_on_the_snapshot(lab):
    run = lab.train("validation.tokens=1e9", "validation.every=null")
    [stream] = lab.job().shards.streams("validation")
    tokens = torch.from_numpy(stream.read(0, len(stream)))
    stock = AutoModelForCausalLM.from_pretrained(run.snapshot_path(30), dtype=torch.float32)
    windows = [tokens[start : start + 33] for start in range(0, len(tokens) - 1, 32)]
    with torch.no_grad():
        losses = (stock(each[None, :-1]).logits[0].log_softmax(-1).gather(1, each[1:, None]) for each in windows)
        nats = -float(sum(each.sum() for each in losses))
    text = lab.job().shards.codec.tokenizer.decode(tokens.tolist(), skip_special_tokens=True)
    summary = run.summary()
    assert summary["val_loss"] == pytest.approx(nats / (len(tokens) - 1), rel=1e-3)
    assert summary["val_perplexity"] == pytest.approx(math.exp(summary["val_loss"]))
    assert summary["val_bpb"] == pytest.approx(nats / math.log(2) / len(text.encode()), rel=5e-3)


def test_a_wide_tied_model_starts_at_ln_v():
    decoder = Decoder(replace(SMALL, width=1024, vocab_size=1000, zero_init=True)).initialise(0)
    tokens, targets = torch.randint(1000, (2, 4, 32))
    assert decoder(tokens, targets).item() / targets.numel() == pytest.approx(math.log(1000), abs=0.5)


def test_recomputing_and_bf16_keep_the_gradients():
    decoder = Decoder(replace(SMALL, dropout=0.2)).initialise(0)
    expected = backward(decoder)
    decoder.recomputed_blocks = 2
    assert backward(decoder).equal(expected)
    decoder.compute_dtype = torch.bfloat16
    assert 0 < distance(backward(decoder), expected) < 0.03


@pytest.mark.compiles
def test_a_compiled_run_follows_the_plain_one_and_compiles_each_part_once(lab, finished_run, capfd):
    printed = lab.command("compile=true", environment={"TORCH_LOGS": "recompiles"})
    assert "float32, compiled" in printed
    assert "Recompiling" not in printed
    for ours, theirs in zip(curve(lab.run()), curve(finished_run), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="emulated bf16 is slow")
@pytest.mark.compiles
def test_a_compiled_bf16_run_follows_fp32_and_resumes_bit_for_bit(lab):
    shape = "model.context=160", "model.kv_heads=1"  # two bands
    settings = *shape, "precision=auto", "compile=true"
    assert "bfloat16, compiled" in lab.command(*settings, name="whole")
    ours, plain = curve(lab.run("whole")), curve(lab.train(*shape, name="plain"))
    assert ours[-1]["val_loss"] == pytest.approx(plain[-1]["val_loss"], rel=0.01)
    lab.command(*settings, callback("Signal", step=16), expect=-signal.SIGKILL)
    lab.command(*settings)
    assert identical(lab.run(), lab.run("whole"))


def test_the_compile_cache_lies_with_the_data_and_without_a_compiler_the_run_goes_on(lab, tmp_path, monkeypatch):
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)  # importing the compiler sets it, here or in the run
    printed = lab.command("compile=true", f"data_dir={tmp_path}/data", environment={"CXX": "/none"})
    assert (tmp_path / "data" / "compiled").is_dir()
    assert printed.count("Training without torch.compile") == 1
    assert "not compiled" in printed


def test_what_auto_chooses(monkeypatch):
    for native, dtype in [(True, torch.bfloat16), (False, torch.float32)]:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation, native=native: native)
        assert hardware.compute_dtype("auto", CPU) == hardware.compute_dtype("auto", torch.device("cuda")) == dtype
    assert peak_flops("NVIDIA GeForce RTX 5090") == 209.5e12
    assert peak_flops("NVIDIA GeForce RTX 5090 Laptop GPU") is None


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], [4.1523, 2.5276, 1.8488, 1.0727, 0.8247]),
        (["optim.centre_embedding=false"], [4.1523, 2.5533, 1.7835, 1.0062, 0.7942]),
    ],
)
def test_the_golden_curve(lab, tmp_path, overrides, expected):
    """Guards the default recipe as a whole. Change these values only together with a deliberate change to it."""
    words = ["the", "ship", "sailed", "at", "dawn", "and", "her", "captain", "slept"]
    lines = (" ".join(words[(n * n + k * n + k) % 9] for k in range(12)) + f" {n}.\n\n" for n in range(400))
    (tmp_path / "golden.txt").write_text("".join(lines))
    run = lab.train("data=text", f"data.path={tmp_path / 'golden.txt'}", "tokenizer.kind=char", *overrides)
    losses = [row["loss"] for row in run.metrics()]
    assert [losses[step - 1] for step in (1, 5, 10, 20, 30)] == pytest.approx(expected, rel=5e-3)
