"""How much memory a step takes, and how to split a batch so that it fits. Needs no torch."""

import math
from dataclasses import dataclass

from vintagelm.errors import UserError
from vintagelm.model.config import ModelConfig

# More tokens in a pass than this gain nothing; on a CPU they fall out of its caches.
PASS_TOKENS = {"cpu": 2048, "mps": 16_384, "cuda": 65_536}
CPU_BF16_PASS_VALUES = 2**19  # tokens times width: a wide model is as fast in smaller passes, which take less memory
# Logits at once in the loss: enough for efficient products, few beside the model's activations.
CHUNK_LOGITS = {"cpu": 2**21, "mps": 2**26, "cuda": 2**27}
CHUNK_TOKENS = 256  # but at least these, since each chunk reads the whole head
# Attention in bands on a CPU, by the bytes in a number. It keeps its weights, so it is only for short contexts.
BAND_TOKENS, BANDED_CONTEXT = {2: 128, 4: 64}, {2: 1024, 4: 512}
USABLE_SHARE = 0.85  # the rest is left to the driver, workspaces and fragmentation


@dataclass(frozen=True)
class Passes:
    """One rank's share of a step: `count` passes of `rows` sequences, padded with sequences that count for nothing."""

    count: int
    rows: int
    recomputed_blocks: int = 0
    roomy: bool = False  # whether a second pass would fit beside the first


def chunk_tokens(vocab_size: int, device: str) -> int:
    return max(CHUNK_TOKENS, CHUNK_LOGITS[device] // vocab_size)


def state_bytes(model: ModelConfig, shards: int = 1) -> int:
    """Weights, gradients and two moments in fp32. Muon has one moment, and uses the other's room for its work."""
    return 16 * model.parameters // shards


def block_bytes(model: ModelConfig, item_bytes: int, banded: bool = False) -> int:
    """What one uncompiled block keeps for the backward pass, per token. Compiling only lowers it."""
    attention = (model.heads + model.key_heads) * model.head_width
    values = 2 * model.width + 2 * attention + (4 if model.gated else 2) * model.mlp_width
    if banded:  # attention's weights, and a key and a value for each head
        seen = min(model.context, BANDED_CONTEXT[item_bytes])
        values += model.heads * seen + 2 * (model.heads - model.key_heads) * model.head_width
    normalised = 2 * model.width + model.qk_norm * attention
    statistics = 4 * (2 + 3 * model.heads)  # of norms and of attention
    return values * item_bytes + 8 * normalised + statistics + 2 * model.width * (model.dropout > 0)


def pass_bytes(model: ModelConfig, tokens: int, recomputed: int, item_bytes: int, device: str) -> int:
    blocks = (model.layers - recomputed + 1) * block_bytes(model, item_bytes, banded=device == "cpu")
    blocks += recomputed * model.width * item_bytes
    loss = model.vocab_size * (12 * min(chunk_tokens(model.vocab_size, device), tokens) + 10 * model.width)
    cast_weights = item_bytes * model.block_matrix_parameters if item_bytes < 4 else 0
    return tokens * blocks + loss + cast_weights


def plan_passes(
    model: ModelConfig, context: int, rows: int, asked: int | str, budget: float, item_bytes: int, device: str
) -> Passes:
    """Split a rank's `rows` into passes that fit in `budget` bytes, recomputing only as many blocks as it must."""

    def fits(size: int, recomputed: int, room: float = budget) -> bool:
        return pass_bytes(model, size * context, recomputed, item_bytes, device) <= room

    if isinstance(asked, int):
        largest = min(asked, rows)
    else:
        tokens = PASS_TOKENS[device]
        if (device, item_bytes) == ("cpu", 2):
            tokens = min(tokens, CPU_BF16_PASS_VALUES // model.width)
        sizes = range(1, min(rows, tokens // context) + 1)
        largest = max((size for size in sizes if fits(size, 0)), default=1)
        # Padding is wasted work, so a somewhat smaller size that divides the rows is better.
        largest = min(range(largest, largest // 2, -1), key=lambda size: -rows % size)
    count = math.ceil(rows / largest)
    size = math.ceil(rows / count)
    for recomputed in range(model.layers + 1):
        if fits(size, recomputed):
            return Passes(count, size, recomputed, fits(size, 0, budget / 2))
    raise UserError(
        f"A pass of {size} x {context} tokens does not fit in this device's memory beside the model. Lower "
        "train.micro_batch_size or train.context, choose a smaller model, or use trainer.strategy=fsdp2 on more GPUs."
    )
