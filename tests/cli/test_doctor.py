import os
import shutil

import pytest
import torch

from runs import vintagelm
from vintagelm import doctor
from vintagelm.errors import UserError


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Pretend to a driver, a card and a torch build."""

    def pretend(smi, build, kernels="sm_80 sm_86 sm_90 sm_120"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{smi}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch._C, "_cuda_getArchFlags", lambda: kernels, raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    return pretend


@pytest.mark.parametrize("card", ["12.0, NVIDIA GeForce RTX 5090", "8.9, NVIDIA GeForce RTX 4090"])
def test_a_matching_driver_build_and_card(machine, card):
    machine(f"580.65.06, {card}", "13.0")
    assert card.split(", ")[1] in doctor.driver()


@pytest.mark.parametrize(
    ("described", "fix"),
    [
        (("570.86.10, 12.0, RTX 5090", "13.0"), "driver 580 or later"),
        (("580.65.06, 12.0, RTX 5090", "12.6", "sm_80 sm_90"), r"no kernels for the RTX 5090 \(sm_120\).*pip install"),
        (("580.65.06, 12.0, RTX 5090", None), "without CUDA.*pip install"),
        (("Failed to initialize NVML", "13.0"), "--gpus all"),
    ],
)
def test_a_mismatch_names_its_fix(machine, described, fix):
    machine(*described)
    with pytest.raises(UserError, match=fix):
        doctor.driver()


def test_a_real_all_reduce_and_one_that_is_too_slow():
    assert doctor.all_reduce(ranks=2, seconds=240) == "2 ranks agree"
    with pytest.raises(UserError, match="NCCL_P2P_DISABLE=1"):
        doctor.all_reduce(ranks=2, seconds=0)


def test_small_shared_memory_matters_only_with_several_gpus(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(64 << 20, 0, 64 << 20))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert doctor.shared_memory() == "64 MiB"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(UserError, match="--shm-size"):
        doctor.shared_memory()


def test_the_command_goes_on_after_a_failure(tmp_path):
    private = {"HOME": str(tmp_path), "WANDB_API_KEY": "", "WANDB_ERROR_REPORTING": "false", "CUDA_VISIBLE_DEVICES": ""}
    no_compiler = {"CXX": "/none", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    done = vintagelm("doctor", tmp_path, "--gigabytes", 1e9, env=os.environ | private | no_compiler)
    lines = {line[8:23].strip(): line for line in done.stdout.splitlines()}
    assert done.returncode == 1
    assert lines["compiling"].startswith("FAILED") and "apt install g++" in lines["compiling"]
    assert lines["disk"].startswith("FAILED") and "GB free" in lines["disk"]
    assert lines["bf16"].startswith("ok")
    assert lines["W&B"].startswith("ok") and "offline" in lines["W&B"]
