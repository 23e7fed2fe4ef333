"""One causal decoder whose switches cover Llama, Qwen3, Arcee and GPT-2.

Weights keep their own type (fp32 in training) and are cast to the activations' type where they are used.
Shapes: B sequences, T tokens, D width, H heads, K head size.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from vintagelm.model.attention import attend
from vintagelm.model.config import ModelConfig
from vintagelm.model.loss import NextTokenLoss

Rotation = tuple[Tensor, Tensor]  # cosines and sines, each (T, 1, K/2)
Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # computes what F.linear does


def as_product(function: type[torch.autograd.Function]) -> Product:
    """From a function of two matrices, the tokens and the weight."""

    def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        result = function.apply(x.flatten(0, -2), weight).unflatten(0, x.shape[:-1])
        return result if bias is None else result + bias

    return linear


class LayerCache:
    """One layer's keys and values for the tokens read so far."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0

    def extend(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if self.length == 0:
            self.keys, self.values = key.new_empty(2, *key.shape[:2], self.capacity, key.shape[3])
        start, self.length = self.length, self.length + key.shape[2]
        self.keys[:, :, start : self.length] = key
        self.values[:, :, start : self.length] = value
        return self.keys[:, :, : self.length], self.values[:, :, : self.length]


class Projecting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.product: Product = F.linear  # used only when compiled

    def project(self, x: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        """Each layer applied to x. Compiled for a CPU, they are one product, joined as they are cast."""
        weights = [each.weight.to(x.dtype) for each in layers]
        biases = [each.bias.to(x.dtype) for each in layers if each.bias is not None]
        product = self.product if torch.compiler.is_compiling() else F.linear
        # On a GPU, Inductor would join their gradients at half the speed of its memory.
        if x.is_cuda or not torch.compiler.is_compiling():
            return [product(x, weight, bias) for weight, bias in zip_longest(weights, biases)]
        joined = product(x, torch.cat(weights), torch.cat(biases) if biases else None)
        return joined.split([each.out_features for each in layers], dim=-1)


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    """Rotary positions on the two halves of each head, as transformers lays them out."""
    cos, sin = rotation
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Norm(nn.Module):
    def __init__(self, config: ModelConfig, size: int) -> None:
        super().__init__()
        self.eps = config.norm_eps
        self.weight = nn.Parameter(torch.ones(size))
        self.bias = nn.Parameter(torch.zeros(size)) if config.norm == "layer" else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return F.rms_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.eps)
        return F.layer_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.bias.to(x.dtype), self.eps)


class Attention(Projecting):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.head_width = config.head_width
        self.query = nn.Linear(config.width, config.heads * self.head_width, config.bias)
        self.key = nn.Linear(config.width, config.key_heads * self.head_width, config.bias)
        self.value = nn.Linear(config.width, config.key_heads * self.head_width, config.bias)
        self.output = nn.Linear(config.heads * self.head_width, config.width, config.bias)
        self.query_norm = Norm(config, self.head_width) if config.qk_norm else nn.Identity()
        self.key_norm = Norm(config, self.head_width) if config.qk_norm else nn.Identity()

    def split_heads(self, x: Tensor, rotation: Rotation | None) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (B, H, T, K)."""
        projected = self.project(x, self.query, self.key, self.value)
        query, key, value = (each.unflatten(-1, (-1, self.head_width)) for each in projected)
        query, key = self.query_norm(query), self.key_norm(key)
        if rotation is not None:
            query, key = rotate(query, rotation), rotate(key, rotation)
        return query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)

    def forward(self, x: Tensor, rotation: Rotation | None, cache: LayerCache | None) -> Tensor:
        query, key, value = self.split_heads(x, rotation)
        if cache is not None:
            key, value = cache.extend(key, value)
        mixed = attend(query, key, value)
        return self.project(mixed.transpose(1, 2).flatten(2), self.output)[0]


class MLP(Projecting):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.approximate = "tanh" if config.mlp == "gelu_tanh" else "none"
        self.gate = nn.Linear(config.width, config.mlp_width, config.bias) if config.gated else None
        self.up = nn.Linear(config.width, config.mlp_width, config.bias)
        self.down = nn.Linear(config.mlp_width, config.width, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.gate is None:
            hidden = F.gelu(self.project(x, self.up)[0], approximate=self.approximate)
        else:
            gate, up = self.project(x, self.gate, self.up)
            hidden = F.silu(gate) * up
        return self.project(hidden, self.down)[0]


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.attention_norm = Norm(config, config.width)
        self.attention = Attention(config)
        self.mlp_norm = Norm(config, config.width)
        self.mlp = MLP(config)

    def forward(self, x: Tensor, rotation: Rotation | None, kept: Tensor | None, cache: LayerCache | None) -> Tensor:
        x = x + self.drop(self.attention(self.attention_norm(x), rotation, cache), kept, 0)
        return x + self.drop(self.mlp(self.mlp_norm(x)), kept, 1)

    def drop(self, x: Tensor, kept: Tensor | None, branch: int) -> Tensor:
        return x if kept is None else x * kept[:, branch] / (1 - self.dropout)


class Decoder(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, config: ModelConfig, compute_dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.config = config
        self.compute_dtype = compute_dtype
        self.recomputed_blocks = 0  # this many blocks run again in the backward pass, to save memory
        self.embedding = nn.Embedding(config.vocab_size, config.width)
        self.positions = nn.Embedding(config.context, config.width) if config.positions == "learned" else None
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = Norm(config, config.width)
        self.head = None if config.tied else nn.Linear(config.width, config.vocab_size, bias=False)
        self.loss = NextTokenLoss()

        # On the CPU by name, so that a model made on the meta device to receive weights has real tables.
        exponents = torch.arange(0, config.head_width, 2, device="cpu") / config.head_width
        angles = torch.arange(config.context, device="cpu")[:, None, None] / config.rope_base**exponents
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    @torch.no_grad()
    def initialise(self, seed: int) -> "Decoder":
        generator = torch.Generator().manual_seed(seed)
        for name, weight in self.named_parameters():
            ends_block = name.endswith(("output.weight", "down.weight"))
            if name.endswith("bias") or (ends_block and self.config.zero_init):
                weight.zero_()
            elif weight.ndim == 2:
                weight.normal_(std=self.config.init_std, generator=generator)
        if self.config.tied and self.config.zero_init:
            # With identity blocks a tied head would predict its own input, confidently. Mixed signs cancel that.
            self.norm.weight[::2] = -1
        return self

    @property
    def head_weight(self) -> Tensor:
        return (self.head or self.embedding).weight

    def forward(self, tokens: Tensor, targets: Tensor, dropout_seeds: Sequence[int] | None = None) -> Tensor:
        """The loss, summed over the targets. Dropout applies only when given a seed for each sequence."""
        return self.loss(self.hidden(tokens, dropout_seeds=dropout_seeds), self.head_weight, targets)

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.head_weight.to(hidden.dtype)).float()

    def hidden(
        self, tokens: Tensor, caches: Sequence[LayerCache] | None = None, dropout_seeds: Sequence[int] | None = None
    ) -> Tensor:
        """What the head reads: (B, T, D)."""
        start = caches[0].length if caches else 0
        span = slice(start, start + tokens.shape[1])
        x = self.embedding(tokens)
        rotation = None
        if self.positions is None:
            rotation = self.cos[span].to(self.compute_dtype), self.sin[span].to(self.compute_dtype)
        else:
            x = x + self.positions.weight[span]
        x = x.to(self.compute_dtype)

        dropping = dropout_seeds is not None and self.config.dropout > 0
        generators = [torch.Generator(x.device).manual_seed(seed) for seed in dropout_seeds or () if dropping]
        for index, block in enumerate(self.blocks):
            inputs = x, rotation, self._kept(x, generators) if dropping else None, caches[index] if caches else None
            recomputed = index < self.recomputed_blocks and torch.is_grad_enabled()
            x = checkpoint(block, *inputs, use_reentrant=False) if recomputed else block(*inputs)
        return self.norm(x)

    def _kept(self, x: Tensor, generators: Sequence[torch.Generator]) -> Tensor:
        """A block's dropout masks, (B, 2, T, D). A generator for each sequence makes them independent of batching."""
        kept = x.new_empty(len(x), 2, *x.shape[1:], dtype=torch.bool)
        for row, generator in zip(kept, generators, strict=True):
            row.bernoulli_(1 - self.config.dropout, generator=generator)
        return kept

    def use_product(self, product: Product) -> None:
        for module in self.modules():
            if isinstance(module, Projecting):
                module.product = product

    def compile_parts(self, options: dict[str, Any] | None = None) -> None:
        """Compile in place, which keeps the parameters' names. All blocks share one compiled graph."""
        for block in self.blocks:
            block.compile(dynamic=False, options=options)
