"""A model as one GGUF file, for llama.cpp."""

import json
from pathlib import Path
from typing import Any

import gguf
from torch import Tensor

from vintagelm.errors import require
from vintagelm.files import atomic
from vintagelm.inference.export import require_unused
from vintagelm.inference.record import verified_record
from vintagelm.inference.snapshot import load_model
from vintagelm.inference.stock import CLASSES, to_stock_weights
from vintagelm.model.config import ModelConfig
from vintagelm.tokens.tokenizer import SPLIT_PATTERN, Codec
from vintagelm.training.run import SNAPSHOT_RECORD

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3, "gpt2": gguf.MODEL_ARCH.GPT2}
FILE_TYPES = {"f16": gguf.LlamaFileType.MOSTLY_F16, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
Q8_0 = gguf.GGMLQuantizationType.Q8_0
LARGEST_F16 = 65504


def export_gguf(snapshot: Path, target: Path, precision: str) -> str:
    """Returns what the tokenizer puts before every text. GGUF has a key for that, which llama.cpp's BPE ignores."""
    require_unused(target)
    if (snapshot / SNAPSHOT_RECORD).exists():
        verified_record(snapshot)
    model = load_model(str(snapshot))
    config, family = model.decoder.config, str(model.decoder.config.family)
    require(
        family in ARCHITECTURES,
        f"GGUF cannot hold this {CLASSES[family]}: llama.cpp runs its MLP with squared ReLU, and it was trained with "
        "GELU. Use --format hf, or train with model.mlp=swiglu.",
    )
    with atomic(target) as partial:
        writer = gguf.GGUFWriter(partial, family)
        writer.add_file_type(FILE_TYPES[precision])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_shape(writer, config)
        _add_tokenizer(writer, model.codec)
        names = gguf.get_tensor_name_map(ARCHITECTURES[family], config.layers)
        for stock, weight in to_stock_weights(model.decoder.state_dict(), config).items():
            name = str(names.get_name(stock, try_suffixes=(".weight", ".bias")))
            _add_weight(writer, name, _laid_out(name, weight, config, model.codec.size), precision)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    normalizer = model.codec.tokenizer.normalizer
    return normalizer.prepend if normalizer else ""


def _add_shape(writer: gguf.GGUFWriter, config: ModelConfig) -> None:
    writer.add_block_count(config.layers)
    writer.add_context_length(config.context)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.mlp_width)
    writer.add_head_count(config.heads)
    if config.family == "gpt2":
        writer.add_layer_norm_eps(config.norm_eps)
        return
    writer.add_head_count_kv(config.key_heads)
    writer.add_key_length(config.head_width)
    writer.add_value_length(config.head_width)
    writer.add_rope_dimension_count(config.head_width)
    writer.add_rope_freq_base(config.rope_base)
    writer.add_layer_norm_rms_eps(config.norm_eps)


def _add_tokenizer(writer: gguf.GGUFWriter, codec: Codec) -> None:
    described = json.loads(codec.tokenizer.to_str())
    writer.add_tokenizer_model("gpt2")  # its name for any byte-level BPE
    writer.add_tokenizer_pre(_splitting(described))
    special = {token["id"]: token["special"] for token in described["added_tokens"]}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.USER_DEFINED, None: gguf.TokenType.NORMAL}
    writer.add_token_list([codec.tokenizer.id_to_token(token) or f"[PAD{token}]" for token in range(codec.size)])
    writer.add_token_types([kinds[special.get(token)] for token in range(codec.size)])
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_eos_token_id(codec.end_id)
    writer.add_bos_token_id(codec.end_id)  # what an empty prompt starts from
    writer.add_add_bos_token(False)


def _splitting(described: dict[str, Any]) -> str:
    """llama.cpp's name for the tokenizer's way of cutting text into words, which it cannot be taught."""
    model, splitter = described["model"], described["pre_tokenizer"] or {}
    steps = [
        (step.get("pattern") or step.get("type"), step.get("use_regex"), bool(step.get("add_prefix_space")))
        for step in splitter.get("pretokenizers", [splitter])
    ]
    known = {
        "llama-bpe": ([({"Regex": SPLIT_PATTERN}, None, False), ("ByteLevel", False, False)], True),
        "gpt-2": ([("ByteLevel", True, False)], False),
    }
    names = [name for name, way in known.items() if way == (steps, model.get("ignore_merges"))]
    require(
        names and model["merges"] and described["normalizer"] in (None, {"type": "Prepend", "prepend": " "}),
        f"GGUF cannot hold this {model['type'] if splitter else 'character'} tokenizer: llama.cpp would give other "
        "ids. It can hold a byte-level BPE with merges that splits as GPT-2 or Llama 3 does, as tokenizer.kind=bpe "
        "makes. Use --format hf.",
    )
    return names[0]


def _laid_out(name: str, weight: Tensor, config: ModelConfig, tokens: int) -> Tensor:
    if name in ("token_embd.weight", "output.weight"):
        return weight[:tokens]  # the rows that only pad
    if config.family == "gpt2" and name.startswith("blk."):
        return weight.t()
    if config.family == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
        # Its rotary positions turn neighbouring pairs, and ours the two halves of a head.
        return weight.unflatten(0, (-1, 2, config.head_width // 2)).transpose(1, 2).flatten(0, 2)
    return weight


def _add_weight(writer: gguf.GGUFWriter, name: str, weight: Tensor, precision: str) -> None:
    weight = weight.contiguous()
    require(weight.abs().max() <= LARGEST_F16, f"{name} has values that 16 bits cannot hold. Has the run diverged?")
    if weight.ndim == 1 or name.startswith("position_embd"):
        writer.add_tensor(name, weight.numpy())
    elif precision == "q8_0" and weight.shape[1] % gguf.GGML_QUANT_SIZES[Q8_0][0] == 0:
        writer.add_tensor(name, gguf.quantize(weight.numpy(), Q8_0), raw_dtype=Q8_0)
    else:
        writer.add_tensor(name, weight.half().numpy())
