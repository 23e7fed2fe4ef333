"""From a budget to the model and length to train."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vintagelm.analysis.plan import Machine, Plan, Text
from vintagelm.analysis.scaling import Law, fresh_tokens
from vintagelm.analysis.tables import rounded
from vintagelm.errors import require
from vintagelm.model.config import ModelConfig
from vintagelm.training.config import LENGTH_KEYS, Config

TOKENS_PER_PARAMETER = 20
MOST_EPOCHS = 16  # beyond which a repeat is worth little, and the model starts to recite
FEWEST_STEPS = 500
SIZES = np.geomspace(1e3, 1e13, 50_000)


def split(flops: float, unique: float, law: Law | None = None) -> tuple[float, float]:
    """Parameters and tokens. They leave compute unspent where the text would be repeated too often."""
    tokens = np.minimum(flops / 6 / SIZES, MOST_EPOCHS * unique)
    if law:
        # A law never finds a model too large for its text, though training would.
        losses = np.where(fresh_tokens(tokens, unique, law.fade) >= SIZES, law.loss(SIZES, tokens, unique), np.inf)
    else:
        losses = abs(np.log(fresh_tokens(tokens, unique) / SIZES / TOKENS_PER_PARAMETER))
    best = int(losses.argmin())
    require(best > 0, "This budget or this text is too small for a model of even 1,000 parameters.")
    require(best < len(SIZES) - 1, "This budget is too large: its model would have over 1e13 parameters.")
    return float(SIZES[best]), float(tokens[best])


def shapes(like: ModelConfig, parameters: float) -> Iterator[ModelConfig]:
    """Models of the same family and of ordinary proportions, until even the shallowest are far too large."""
    for head, counts in (16, range(1, 6)), (32, range(3, 8)), (64, range(4, 32)), (128, range(16, 257, 2)):
        for heads in counts:
            width = head * heads
            mlp_width = max(1, round(like.mlp_width / like.width * width / head)) * head
            sharing = max(count for count in range(1, like.heads // like.key_heads + 1) if heads % count == 0)
            common = replace(like, width=width, heads=heads, head_size=None, kv_heads=heads // sharing)
            for layers in range(max(1, width // 128), max(3, width // 40) + 1):
                yield replace(common, layers=layers, mlp_width=mlp_width)
            if width**3 / 128 > parameters:
                return


@dataclass(frozen=True)
class Budget:
    """One of the two."""

    flops: float | None
    hours: float | None


def design(
    config: Config, text: Text, machine: Machine, budget: Budget, law: Law | None
) -> tuple[Plan, dict[str, int | str], str]:
    """The run nearest to the ideal, the overrides that give it, and what the ideal is."""

    def flops(model: ModelConfig) -> float:
        speed = machine.speed(model.flops_per_token(config.train.context))
        return budget.flops or 6 * model.parameters * speed * 3600 * (budget.hours or 0)

    train = replace(config.train, **dict.fromkeys(LENGTH_KEYS) | {"steps": 1})  # type: ignore[arg-type]
    like = model = Plan(replace(config, train=train), text, machine).model
    # A law holds only under the tokenizer of its runs.
    fixed = law or config.tokenizer.kind == "char" or config.tokenizer.path or config.data.prepared
    for _ in range(3):  # what an hour buys depends a little on the shape
        parameters, tokens = split(flops(model), text.tokens, law)
        small = 2 ** max(9, int(math.log2(parameters ** (2 / 3) / 2)))  # so that the embedding is not most of it
        base = like if fixed else replace(like, vocab_size=min(like.vocab_size, small))
        model = min(shapes(base, parameters), key=partial(_distance, parameters))
    require(
        0.5 < model.parameters / parameters < 2,
        f"This budget calls for {parameters:,.0f} parameters; the nearest model has {model.parameters:,}.",
    )

    affordable = min(flops(model) / 6 / model.parameters, MOST_EPOCHS * text.tokens)
    batch_size = min(train.batch_size, max(1, int(affordable / train.context / FEWEST_STEPS)))
    steps = int(affordable / train.context / batch_size)
    require(steps, f"This budget does not pay for one sequence of {train.context} tokens. Lower model.context.")
    keys = ["layers", "width", "heads", "mlp_width", *(key for key in ("kv_heads", "head_size") if getattr(like, key))]
    overrides = {f"model.{key}": getattr(model, key) or "null" for key in keys}
    if model.vocab_size != like.vocab_size:
        overrides |= {"model.vocab_size": model.vocab_size, "tokenizer.vocab_size": model.vocab_size}
        config = replace(config, tokenizer=replace(config.tokenizer, vocab_size=model.vocab_size))
    overrides |= {"train.batch_size": batch_size, "train.steps": steps}
    chosen = replace(config, model=model, train=replace(train, batch_size=batch_size, steps=steps))

    rule = "the fitted law" if law else f"{TOKENS_PER_PARAMETER} tokens a parameter"
    ideal = f"By {rule}: {rounded(parameters, 3):,.0f} parameters on {rounded(tokens, 3):,.0f} tokens."
    if tokens > text.tokens:
        ideal += " A repeated token counts for less than a new one."
    if (spent := 6 * parameters * tokens / flops(model)) < 0.95:
        ideal += f" {MOST_EPOCHS} epochs use only {spent:.1%} of the budget: the rest would need more text."
    return Plan(chosen, text, machine), overrides, f"{ideal} The nearest run:"


def _distance(parameters: float, model: ModelConfig) -> float:
    """Size counts most; among equals, a width of about 64 for each layer."""
    return abs(math.log(model.parameters / parameters)) + 0.1 * abs(math.log(model.width / model.layers / 64))
