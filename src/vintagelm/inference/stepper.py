"""The decoder's forward pass for one new token a sequence, in as few operations as it takes.

At this size each operation costs more to start than to do, so modules, casts and reshapes are what there is to save.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vintagelm.model.decoder import Decoder, LayerCache, rotate

SHARED_FROM = 1 << 17  # weights in a matrix that repay waking other threads

Step = Callable[[Tensor, list[LayerCache]], Tensor]  # tokens (B,) to logits (B, V)


def store_by_input(decoder: Decoder) -> None:
    """The same values, with each input's weights side by side: a CPU multiplies a vector by that faster."""
    with torch.inference_mode(False):
        for weight in [*decoder.blocks.parameters(), decoder.head_weight]:
            if weight.ndim == 2 and weight.is_cpu and weight.dtype == torch.float32:
                weight.data = weight.data.T.contiguous().T


def _product(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """MKL gives a single vector one thread on some processors, so a large matrix is cut into a part for each."""
    parts = math.gcd(len(matrix), 1 << int(math.log2(torch.get_num_threads())))
    if parts == 1 or matrix.numel() < SHARED_FROM or not (matrix.is_cpu and matrix.is_contiguous()):
        return lambda x: x.mm(matrix)
    stack = matrix.unflatten(0, (parts, -1))
    return lambda x: x.view(parts, 1, -1).bmm(stack).sum(0) if x.shape[0] == 1 else x.mm(matrix)


def stepper(decoder: Decoder) -> Step:
    config, dtype, device = decoder.config, decoder.compute_dtype, decoder.head_weight.device
    size, groups = config.head_width, config.key_heads

    def linear(layer: Any) -> Callable[[Tensor], Tensor]:
        product, bias = _product(layer.weight.to(dtype).T), getattr(layer, "bias", None)
        return product if bias is None else lambda x: product(x).add_(bias)

    def norm(module: Any) -> Callable[[Tensor], Tensor]:
        if isinstance(module, nn.Identity) or module.bias is not None or dtype != torch.float32:
            return module.forward
        root = len(module.weight) ** 0.5
        gain, floor = module.weight * root, torch.tensor(config.norm_eps**0.5 * root, device=device)
        return lambda x: (x * gain).div_(torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(floor))

    def layer(block: Any) -> Callable[[Tensor, Tensor | None, LayerCache], Tensor]:
        attention, mlp = block.attention, block.mlp
        query, key, value, output = map(linear, (attention.query, attention.key, attention.value, attention.output))
        first, second = norm(block.attention_norm), norm(block.mlp_norm)
        query_norm, key_norm = norm(attention.query_norm), norm(attention.key_norm)
        gate, up, down = mlp.gate and linear(mlp.gate), linear(mlp.up), linear(mlp.down)

        def run(x: Tensor, turn: Tensor | None, cache: LayerCache) -> Tensor:
            y, shape = first(x), (x.shape[0], groups, -1, size)  # heads that share a key stand as its queries
            q, k = query_norm(query(y).view(-1, size)), key_norm(key(y).view(-1, size))
            if turn is not None:
                q, k = q.mm(turn), k.mm(turn)
            mixed = F.scaled_dot_product_attention(q.view(shape), *cache.extend(k.view(shape), value(y).view(shape)))
            x = output(mixed.flatten(1)).add_(x)
            y = second(x)
            y = F.silu(gate(y)).mul_(up(y)) if gate else F.gelu(up(y), approximate=mlp.approximate)
            return down(y).add_(x)

        return run

    layers, last = [layer(block) for block in decoder.blocks], norm(decoder.norm)
    head = linear(decoder.head or decoder.embedding)
    identity = torch.eye(size, device=device)

    def step(tokens: Tensor, caches: list[LayerCache]) -> Tensor:
        position, x, turn = caches[0].length, decoder.embedding.weight[tokens], None
        if decoder.positions is None:  # this position's rotation, as a matrix
            turn = rotate(identity, (decoder.cos[position], decoder.sin[position])).to(dtype)
        else:
            x += decoder.positions.weight[position]
        x = x.to(dtype)
        for run, cache in zip(layers, caches, strict=True):
            x = run(x, turn, cache)
        return head(last(x)).float()

    return step
