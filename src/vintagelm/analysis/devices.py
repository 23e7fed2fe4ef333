"""Rated speeds and memories of GPUs."""

import re
from typing import NamedTuple


class Gpu(NamedTuple):
    pattern: str  # of the name that the driver reports
    tflops: float  # dense bf16, with fp32 accumulation
    gigabytes: int  # as sold


# The first pattern that matches counts.
GPUS = {
    "5090": Gpu(r"RTX 5090$", 209.5, 32),  # the laptop and D versions are slower
    "4090": Gpu(r"RTX 4090$", 165.2, 24),
    "3090": Gpu(r"RTX 3090$", 71.0, 24),
    "h100-pcie": Gpu(r"H100 PCIe", 756.0, 80),
    "h100-nvl": Gpu(r"H100 NVL", 835.0, 94),
    "h200-nvl": Gpu(r"H200 NVL", 835.0, 141),
    "h100": Gpu(r"\bH100\b", 989.0, 80),
    "h200": Gpu(r"\bH200\b", 989.0, 141),
    "a100-40": Gpu(r"\bA100\b.*40GB", 312.0, 40),
    "a100": Gpu(r"\bA100\b", 312.0, 80),
}


def peak_flops(device_name: str) -> float | None:
    """None for an unknown device: another card's figure would only mislead."""
    return next((gpu.tflops * 1e12 for gpu in GPUS.values() if re.search(gpu.pattern, device_name)), None)
