"""Rated speeds of GPUs."""

import re

# Dense bf16 TFLOPS with fp32 accumulation, by the name that the driver reports. The first match counts.
PEAK_TFLOPS = {
    r"RTX 5090$": 209.5,  # the laptop and D versions are slower
    r"RTX 4090$": 165.2,
    r"RTX 3090$": 71.0,
    r"H100 PCIe": 756.0,
    r"H[12]00 NVL": 835.0,
    r"\bH[12]00\b": 989.0,
    r"\bA100\b": 312.0,
}


def peak_flops(device_name: str) -> float | None:
    """None for an unknown device: another card's figure would only mislead."""
    return next((peak * 1e12 for pattern, peak in PEAK_TFLOPS.items() if re.search(pattern, device_name)), None)
