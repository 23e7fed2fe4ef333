"""What this machine does well: number type, memory, allocator."""

import ctypes
import platform

import psutil
import torch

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


def has_slow_int8() -> bool:
    """With AVX-512 but no VNNI, int8 products are at most 1.4 times as fast as fp32's."""
    return torch.cpu._is_avx512_supported() and not torch.cpu._is_vnni_supported()


def memory_bytes(device: torch.device, local_ranks: int) -> int:
    """The total and not what is free, so that a resume splits its batches as the first start did."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
        return int(total * torch.cuda.get_per_process_memory_fraction(device.index))
    return psutil.virtual_memory().total // local_ranks


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, and every step would fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
