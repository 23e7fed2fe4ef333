"""What only a GPU can run, each part against the plain computation."""

import signal

import pytest
import torch
import torch.distributed as dist

from faults import callback
from runs import curve, vintagelm
from vintagelm.training.fast_path import ATTENTION_KERNELS, FastPath
from vintagelm.training.hardware import memory_bytes
from vintagelm.training.optimizer import orthogonalise, orthogonalise_together
from vintagelm.training.probe import EIGHT_BIT_ERROR, Probe

pytestmark = pytest.mark.gpu

CUDA = torch.device("cuda")
ON_GPU = ["trainer.accelerator=cuda", "trainer.devices=1"]
WIDE = ["model.width=1024", "model.heads=16", "model.kv_heads=4", "model.mlp_width=4096", "model.context=1024"]


def losses(run):
    return [row["loss"] for row in curve(run)]


def test_graphs_follow_the_cpu_step_by_step_and_across_a_resume(lab, finished_run):
    settings = *ON_GPU, callback("Signal", step=16)
    lab.command(*settings, expect=-signal.SIGKILL)
    assert "CUDA graphs" in lab.command(*settings)
    assert losses(lab.run()) == pytest.approx(losses(finished_run), rel=2e-3)


def test_the_whole_fast_path_follows_the_cpu(lab, finished_run):
    printed = lab.command(*ON_GPU, "precision=auto", "compile=true", environment={"TORCH_LOGS": "recompiles"})
    assert "bfloat16, compiled" in printed
    assert "attention, CUDA graphs" in printed
    assert "Recompiling" not in printed
    assert "without dynamics" not in printed
    assert losses(lab.run()) == pytest.approx(losses(finished_run), rel=0.02)


def test_dropout_and_several_passes_train_without_graphs(lab):
    for name, size in [("one", 6), ("three", 2)]:
        printed = lab.command(*ON_GPU, "model.dropout=0.1", f"train.micro_batch_size={size}", name=name)
        assert "CUDA graphs" not in printed
    assert losses(lab.run("one")) == pytest.approx(losses(lab.run("three")), rel=2e-3)


def test_fp8_passes_its_check_of_the_gradients(lab):
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this card has no fp8")
    probe = Probe(lab.job(*WIDE), 2, torch.bfloat16, CUDA)
    assert 0.01 < probe.error(FastPath(compiled=True, products="fp8")) < EIGHT_BIT_ERROR


def test_an_attention_kernel_that_is_wrong_is_passed_over(lab, monkeypatch):
    right = torch.nn.functional.scaled_dot_product_attention
    probe = Probe(lab.job(*WIDE), 2, torch.bfloat16, CUDA)
    first = probe.verify(FastPath()).attention

    def faulty(*tensors, **options):
        chosen = torch._fused_sdp_choice(*tensors, **options) == ATTENTION_KERNELS[first].value
        return right(*tensors, **options) * (2 if chosen else 1)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", faulty)
    assert probe.verify(FastPath()).attention != first


def test_muons_exchange_over_nccl(tmp_path):
    matrices = torch.randn(3, 64, 32, device=CUDA, dtype=torch.bfloat16)
    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        assert orthogonalise_together(matrices).equal(orthogonalise(matrices))
    finally:
        dist.destroy_process_group()


def test_the_doctor_finds_the_gpu_sound(tmp_path):
    done = vintagelm("doctor", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert torch.cuda.get_device_name() in done.stdout


def test_the_memory_to_plan_with_is_the_cards():
    assert memory_bytes(CUDA, 1) == torch.cuda.get_device_properties(0).total_memory
