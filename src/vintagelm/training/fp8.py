"""The blocks' products in fp8, with one scale for each tensor. Worth it only when compiled, which fuses the casts."""

from typing import Any

import torch
from torch import Tensor

from vintagelm.model.decoder import as_product

VALUES, GRADIENTS = torch.float8_e4m3fn, torch.float8_e5m2
# Finding a gradient's largest value would take another pass over it. Its type spans 30 powers of two, so it is
# scaled by a sample of the tokens instead, and the top 8 powers are left for what the sample missed.
SAMPLED_EVERY, HEADROOM = 16, 2**8


def _cast(x: Tensor, dtype: torch.dtype, bound: Tensor) -> tuple[Tensor, Tensor]:
    top = torch.finfo(dtype).max
    scale = bound.float().clamp(min=1e-30) / top
    return (x.float() * (1 / scale)).clamp(-top, top).to(dtype), scale


def _by_columns(x: Tensor) -> Tensor:
    """As cuBLAS needs its right operand."""
    return x.T.contiguous().T


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        dtype = x.dtype
        (x, x_scale), (weight, weight_scale) = (_cast(each, VALUES, each.abs().amax()) for each in (x, weight))
        ctx.save_for_backward(_by_columns(x), x_scale, _by_columns(weight), weight_scale)
        return torch._scaled_mm(x, weight.T, x_scale, weight_scale, out_dtype=dtype, use_fast_accum=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, x_scale, weight, weight_scale = ctx.saved_tensors
        dtype = gradient.dtype
        gradient, scale = _cast(gradient, GRADIENTS, HEADROOM * gradient[::SAMPLED_EVERY].abs().amax())
        return (
            torch._scaled_mm(gradient, weight, scale, weight_scale, out_dtype=dtype),
            torch._scaled_mm(gradient.T.contiguous(), x, scale, x_scale, out_dtype=dtype),
        )


linear = as_product(_Linear)
