"""What this machine does well: number type, compiling, memory, allocator."""

import ctypes
import logging
import platform
from dataclasses import replace

import psutil
import torch

from vintagelm.model.config import ModelConfig
from vintagelm.model.decoder import Decoder
from vintagelm.model.loss import IGNORED

log = logging.getLogger(__name__)

# Runs of fewer FLOPs than this end sooner without compiling.
COMPILE_PAYS_FROM = {"cpu": 3e13, "cuda": 3e15}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware has instructions for it. Emulated, it is far slower than fp32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def memory_bytes(device: torch.device, local_ranks: int) -> int:
    """The total and not what is free, so that a resume splits its batches as the first start did."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total // local_ranks


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, and every step would fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def wants_compiling(setting: bool | str, flops: float, device: torch.device) -> bool:
    return flops >= COMPILE_PAYS_FROM.get(device.type, float("inf")) if setting == "auto" else bool(setting)


def compiling_works(config: ModelConfig, rows: int, context: int, dtype: torch.dtype, device: torch.device) -> bool:
    """Check a compiled one-block model against itself uncompiled. At the run's shapes, so the run reuses the code."""
    probe = Decoder(replace(config, layers=1, zero_init=False), dtype).initialise(0).to(device)
    tokens, targets = torch.randint(config.vocab_size, (2, rows, context), generator=torch.Generator().manual_seed(0))
    targets[1:] = IGNORED  # so that the uncompiled pass needs only one row

    def gradient(count: int) -> torch.Tensor:
        probe.zero_grad()
        probe(tokens[:count].to(device), targets[:count].to(device), range(count)).backward()
        return torch.cat([weight.grad.flatten() for weight in probe.parameters() if weight.grad is not None])

    expected = gradient(1)
    try:
        probe.compile_parts()
        error = float((gradient(rows) - expected).norm() / expected.norm())
        problem = None if error < 0.05 else f"its gradients are off by {error:.0%}"
    except Exception as failure:  # a missing compiler, a fault in Inductor, an unsupported card
        problem = str(failure).strip().partition("\n")[0]
    if problem:
        log.warning("Training without torch.compile, which does not work here: %s", problem)
    return not problem
