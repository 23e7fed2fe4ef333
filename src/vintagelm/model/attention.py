"""Causal attention, by the fastest way for the device and type. Shapes are (B, H, T, K), as in decoder.py."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vintagelm.model.memory import BAND_TOKENS, BANDED_CONTEXT

MOST_BANDS = 4  # each is compiled apart
HAS_AMX = torch.cpu._is_amx_tile_supported()


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """A single query is the newest token's, and sees every key."""
    if band := _band_tokens(query):
        return attend_in_bands(query, *_for_each_head(query, key, value), band)
    if query.is_cuda and query.dtype == torch.float32:  # no fused kernel has grouped heads in fp32
        key, value = _for_each_head(query, key, value)
    grouped = key.shape[1] != query.shape[1]
    return F.scaled_dot_product_attention(query, key, value, is_causal=query.shape[2] > 1, enable_gqa=grouped)


def _band_tokens(query: Tensor) -> int:
    """0 where torch's own kernel is faster. In bf16 without AMX, it is several times slower than plain products."""
    size, tokens = query.element_size(), query.shape[2]
    if not query.is_cpu or not 1 < tokens <= BANDED_CONTEXT.get(size, 0):
        return 0
    pays = not HAS_AMX if query.dtype == torch.bfloat16 else torch.compiler.is_compiling()
    return max(BAND_TOKENS[size], -(-tokens // MOST_BANDS)) if pays else 0


def _for_each_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    group = query.shape[1] // key.shape[1]
    return (key, value) if group == 1 else (key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1))


def attend_in_bands(query: Tensor, key: Tensor, value: Tensor, band_tokens: int) -> Tensor:
    """Each band of queries meets only the keys up to its end, which skips most masked scores."""
    query, key, value = query * query.shape[3] ** -0.5, key.contiguous(), value.contiguous()
    bands, end = [], 0
    for band in query.split(band_tokens, dim=2):
        start, end = end, end + band.shape[2]
        future = band.new_full((end - start, end), -torch.inf).triu(start + 1)
        weights = (band @ key[:, :, :end].mT).add_(future).softmax(-1)
        bands.append((weights @ value[:, :, :end]).transpose(1, 2))
    return torch.cat(bands, dim=1).transpose(1, 2)
