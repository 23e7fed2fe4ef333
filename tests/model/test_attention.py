"""Attention in bands against torch's own."""

import pytest
import torch
from torch.nn import functional as F

from runs import distance
from vintagelm.model import attention


def with_gradients(output, inputs, weights):
    return [output, *torch.autograd.grad(output, inputs, weights.to(output.dtype))]


@pytest.mark.parametrize("context", [2, 64, 65, 200, 256])
def test_bands_equal_torchs_attention(context):
    *inputs, weights = (torch.randn(2, 3, context, 8, dtype=torch.float64, requires_grad=True) for _ in range(4))
    outputs = attention.attend_in_bands(*inputs, 64), F.scaled_dot_product_attention(*inputs, is_causal=True)
    torch.testing.assert_close(*(with_gradients(each, inputs, weights) for each in outputs))


@pytest.mark.parametrize("context", [5, 129, 1001])
def test_grouped_heads_in_bf16(monkeypatch, context):
    monkeypatch.setattr(attention, "HAS_AMX", False)
    torch.manual_seed(0)
    *inputs, weights = (torch.randn(1, heads, context, 16, requires_grad=True) for heads in (6, 2, 2, 6))
    ours = attention.attend(*(each.bfloat16() for each in inputs))
    plain = F.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True)
    assert max(map(distance, with_gradients(ours, inputs, weights), with_gradients(plain, inputs, weights))) < 0.015


@pytest.mark.parametrize(
    ("dtype", "tokens", "amx", "compiling", "band"),
    [
        (torch.bfloat16, 256, False, False, 128),
        (torch.bfloat16, 1024, False, True, 256),
        (torch.bfloat16, 1025, False, True, None),
        (torch.bfloat16, 1, False, False, None),
        (torch.bfloat16, 256, True, True, None),
        (torch.float32, 256, True, True, 64),
        (torch.float32, 256, False, False, None),
        (torch.float32, 512, False, True, 128),
        (torch.float32, 513, False, True, None),
        (torch.float64, 256, False, True, None),
    ],
)
def test_where_bands_are_used(monkeypatch, dtype, tokens, amx, compiling, band):
    monkeypatch.setattr(attention, "HAS_AMX", amx)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: compiling)
    monkeypatch.setattr(attention, "attend_in_bands", lambda *given: given[-1])
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *_, **__: None)
    assert attention.attend(*torch.zeros(3, 1, 2, tokens, 4, dtype=dtype)) == band


@pytest.mark.parametrize(("dtype", "key_heads"), [(torch.float32, 6), (torch.bfloat16, 2)])
def test_on_a_gpu_only_fp32_gets_a_key_for_each_head(monkeypatch, dtype, key_heads):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda query, key, *_, **__: key.shape[1])
    assert attention.attend(*(torch.zeros(1, heads, 8, 4, dtype=dtype) for heads in (6, 2, 2))) == key_heads
