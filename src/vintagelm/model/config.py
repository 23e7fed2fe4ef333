"""The decoder's shape and switches, and what follows from them by arithmetic. Needs no torch."""

from dataclasses import dataclass
from typing import Literal

from vintagelm.errors import require, require_positive


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    layers: int
    width: int
    heads: int
    mlp_width: int
    context: int
    vocab_size: int
    kv_heads: int | None = None  # None: one for each head
    head_size: int | None = None  # None: width / heads
    norm: Literal["rms", "layer"] = "rms"
    mlp: Literal["swiglu", "gelu", "gelu_tanh"] = "swiglu"
    positions: Literal["rope", "learned"] = "rope"
    bias: bool = False
    qk_norm: bool = False
    tied: bool = True
    dropout: float = 0.0
    rope_base: float = 10_000.0
    norm_eps: float = 1e-5
    init_std: float = 0.02
    zero_init: bool = True  # every block starts as the identity

    def __post_init__(self) -> None:
        sizes = "layers width heads mlp_width context vocab_size kv_heads head_size rope_base norm_eps init_std"
        require_positive(self, "model", *sizes.split())
        require(
            self.head_size or self.width % self.heads == 0,
            f"model.heads={self.heads} does not divide model.width={self.width}. Choose a number of heads that does.",
        )
        require(
            self.heads % self.key_heads == 0,
            f"model.kv_heads={self.kv_heads} does not divide model.heads={self.heads}. Choose a number that does.",
        )
        require(
            self.positions != "rope" or self.head_width % 2 == 0,
            f"Rotary positions need an even head size, not {self.head_width}. Change model.width or model.heads.",
        )
        require(0 <= self.dropout < 1, f"model.dropout must be at least 0 and below 1, not {self.dropout}.")
        require(
            self.family,
            "No stock transformers class has these model switches, so the snapshots could not be opened. "
            "model.norm=layer needs positions=learned, a gelu mlp, bias=true and no kv_heads, head_size or qk_norm; "
            "model.norm=rms needs positions=rope; model.qk_norm=true needs mlp=swiglu and bias=false.",
        )

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def gated(self) -> bool:
        return self.mlp == "swiglu"

    @property
    def family(self) -> str | None:
        """The `model_type` of the stock transformers class that computes the same function."""
        if (self.norm, self.positions) == ("layer", "learned"):
            plain_heads = self.key_heads == self.heads and self.heads * self.head_width == self.width
            return "gpt2" if plain_heads and self.bias and not self.gated and not self.qk_norm else None
        if (self.norm, self.positions) != ("rms", "rope"):
            return None
        if self.qk_norm:
            return "qwen3" if self.gated and not self.bias else None
        return "llama" if self.gated else "arcee"

    @property
    def projected_width(self) -> int:
        """Numbers that a block computes from each token: queries, keys, values and the MLP's inputs."""
        return (self.heads + 2 * self.key_heads) * self.head_width + (1 + self.gated) * self.mlp_width

    @property
    def block_matrix_parameters(self) -> int:
        return self.layers * self.width * (self.projected_width + self.heads * self.head_width + self.mlp_width)

    @property
    def parameters(self) -> int:
        norm = self.width * (2 if self.norm == "layer" else 1)
        vectors = 2 * norm + self.qk_norm * 2 * self.head_width + self.bias * (self.projected_width + 2 * self.width)
        rows = self.vocab_size * (1 if self.tied else 2) + (self.context if self.positions == "learned" else 0)
        return self.block_matrix_parameters + self.layers * vectors + norm + rows * self.width

    def flops_per_token(self, context: int) -> int:
        """Forward and backward matrix work, with causal attention, which 6ND leaves out."""
        attention = self.layers * self.heads * self.head_width * context
        return 6 * (self.block_matrix_parameters + self.vocab_size * self.width + attention)
