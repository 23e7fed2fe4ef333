"""Translating between our decoder and the stock transformers classes: configs and weight names, both ways."""

from typing import Any

import torch
from torch import Tensor

from vintagelm.errors import UserError, require
from vintagelm.model.config import ModelConfig

CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "arcee": "ArceeForCausalLM",
    "gpt2": "GPT2LMHeadModel",
}
ACTIVATIONS = {"swiglu": "silu", "gelu": "gelu", "gelu_tanh": "gelu_new"}

LLAMA_FIELDS = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_size": "head_dim",
    "mlp_width": "intermediate_size",
    "context": "max_position_embeddings",
    "vocab_size": "vocab_size",
    "norm_eps": "rms_norm_eps",
    "rope_base": "rope_theta",
    "bias": "attention_bias",
    "tied": "tie_word_embeddings",
}
GPT2_FIELDS = {
    "layers": "n_layer",
    "width": "n_embd",
    "heads": "n_head",
    "mlp_width": "n_inner",
    "context": "n_positions",
    "vocab_size": "vocab_size",
    "norm_eps": "layer_norm_epsilon",
    "tied": "tie_word_embeddings",
}
# Stock switches that the decoder lacks, with the value at which they do nothing.
NEUTRAL = {
    "use_sliding_window": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "quantization_config": None,
}

LLAMA_NAMES = {
    "embedding": "model.embed_tokens",
    "blocks": "model.layers",
    "attention_norm": "input_layernorm",
    "attention": "self_attn",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "output": "o_proj",
    "query_norm": "q_norm",
    "key_norm": "k_norm",
    "mlp_norm": "post_attention_layernorm",
    "gate": "gate_proj",
    "up": "up_proj",
    "down": "down_proj",
    "norm": "model.norm",
    "head": "lm_head",
}
GPT2_NAMES = {
    "embedding": "transformer.wte",
    "positions": "transformer.wpe",
    "blocks": "transformer.h",
    "attention_norm": "ln_1",
    "attention": "attn",
    "query": "c_attn",
    "key": "c_attn",
    "value": "c_attn",
    "output": "c_proj",
    "mlp_norm": "ln_2",
    "up": "c_fc",
    "down": "c_proj",
    "norm": "transformer.ln_f",
    "head": "lm_head",
}


def to_stock_config(config: ModelConfig, end_id: int) -> dict[str, Any]:
    """Every field that matters is written: the stock defaults are not ours."""
    family, activation = str(config.family), ACTIVATIONS[config.mlp]
    stock = {"architectures": [CLASSES[family]], "model_type": family, "bos_token_id": None, "eos_token_id": end_id}
    if family == "gpt2":
        fields = {theirs: getattr(config, ours) for ours, theirs in GPT2_FIELDS.items()}
        return stock | fields | {"activation_function": activation, "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    return {
        **stock,
        **{theirs: getattr(config, ours) for ours, theirs in LLAMA_FIELDS.items()},
        "num_key_value_heads": config.key_heads,
        "head_dim": config.head_width,
        "hidden_act": activation,
        "mlp_bias": config.bias,
        # transformers 5 reads this, and transformers 4 reads rope_theta.
        "rope_parameters": {"rope_type": "default", "rope_theta": config.rope_base},
    }


def from_stock_config(stock: dict[str, Any]) -> ModelConfig:
    family = stock.get("model_type")
    require(family in CLASSES, f"A model of type {family} cannot be loaded. These can: {', '.join(CLASSES)}.")
    for key, neutral in NEUTRAL.items():
        require(stock.get(key, neutral) == neutral, f"A model with {key}={stock.get(key)} cannot be loaded.")
    rope = stock.get("rope_parameters") or stock.get("rope_scaling") or {}
    scaling = rope.get("rope_type", rope.get("type", "default"))
    require(scaling == "default", f"A model with {scaling} scaling of its rotary positions cannot be loaded.")

    biases = {bool(stock.get("attention_bias")), bool(stock.get("mlp_bias"))}
    require(len(biases) == 1, "A model with biases in only one of attention and the MLP cannot be loaded.")

    values: dict[str, Any]
    if family == "gpt2":
        values = {"norm": "layer", "positions": "learned", "bias": True, "mlp_width": 4 * stock["n_embd"]}
    else:
        values = {"tied": False, "qk_norm": family == "qwen3"}
    fields, stock = GPT2_FIELDS if family == "gpt2" else LLAMA_FIELDS, stock | rope
    values |= {ours: stock[theirs] for ours, theirs in fields.items() if stock.get(theirs) is not None}
    activation = stock.get("hidden_act") or stock.get("activation_function")
    mlp = {theirs: ours for ours, theirs in ACTIVATIONS.items()}.get(str(activation))
    supported = mlp and (mlp == "swiglu") == (family in ("llama", "qwen3"))
    require(supported, f"A {family} model with the activation {activation} cannot be loaded.")
    values["mlp"] = mlp
    return ModelConfig(**values)


def stock_name(name: str, config: ModelConfig) -> str:
    names = GPT2_NAMES if config.family == "gpt2" else LLAMA_NAMES
    return ".".join(names.get(part, part) for part in name.split("."))


def _oriented(name: str, weight: Tensor, config: ModelConfig) -> Tensor:
    """GPT-2 stores its blocks' matrices transposed."""
    return weight.t() if config.family == "gpt2" and name.startswith("blocks.") else weight


def to_stock_weights(weights: dict[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    joined: dict[str, list[Tensor]] = {}  # GPT-2 holds query, key and value side by side
    for name, weight in weights.items():
        joined.setdefault(stock_name(name, config), []).append(_oriented(name, weight, config))
    return {name: torch.cat(parts, dim=-1).contiguous() for name, parts in joined.items()}


def from_stock_weights(stock: dict[str, Tensor], names: list[str], config: ModelConfig) -> dict[str, Tensor]:
    """The weights with these names of ours."""
    weights = {}
    for name in names:
        theirs = stock_name(name, config)
        found = stock.get(theirs, stock.get(theirs.partition(".")[2]))  # a bare base model has no prefix
        if found is None:
            raise UserError(f"The model's files lack the weight {theirs}.")
        if "c_attn" in theirs:
            found = found.chunk(3, dim=-1)[("query", "key", "value").index(name.split(".")[-2])]
        weights[name] = _oriented(name, found, config).contiguous()
    return weights
