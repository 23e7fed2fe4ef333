"""Snapshots are stock Hugging Face model folders. This writes them, and loads them or any compatible model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vintagelm.errors import UserError, require
from vintagelm.files import atomic, file_digest, write_json
from vintagelm.inference.record import VERSION, WEIGHTS, find_model
from vintagelm.inference.stock import from_stock_config, from_stock_weights, to_stock_config, to_stock_weights
from vintagelm.model.config import ModelConfig
from vintagelm.model.decoder import Decoder
from vintagelm.tokens.tokenizer import Codec
from vintagelm.training.run import SNAPSHOT_RECORD


@dataclass(frozen=True)
class LoadedModel:
    decoder: Decoder
    codec: Codec
    folder: Path


def write_snapshot(
    target: Path, config: ModelConfig, weights: dict[str, Tensor], codec: Codec, record: dict[str, Any]
) -> None:
    """`record` says where in its run the snapshot was taken; checksums are added to it."""
    dtype = str(next(iter(weights.values())).dtype).removeprefix("torch.")
    described = {
        "config.json": to_stock_config(config, codec.end_id) | {"dtype": dtype, "torch_dtype": dtype},
        "generation_config.json": {"eos_token_id": codec.end_id, "pad_token_id": codec.end_id},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",  # a model's own class would rebuild the pipeline
            "eos_token": codec.end_token,
            "model_max_length": config.context,
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
        },
    }
    with atomic(target) as folder:
        folder.mkdir()
        for name, content in described.items():
            (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        (folder / "tokenizer.json").write_text(codec.tokenizer.to_str(), encoding="utf-8")
        save_file(to_stock_weights(weights, config), folder / "model.safetensors", metadata={"format": "pt"})
        digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
        write_json(folder / SNAPSHOT_RECORD, record | {"xxh128": digests}, VERSION)


def load_model(name: str, dtype: torch.dtype = torch.float32) -> LoadedModel:
    folder = find_model(name)
    decoder = load_decoder(folder, dtype)
    require((folder / "tokenizer.json").is_file(), f"{folder} has no tokenizer.json.")
    end = read_stock_config(folder).get("eos_token_id")
    return LoadedModel(decoder, Codec.load(folder / "tokenizer.json", end[0] if isinstance(end, list) else end), folder)


def read_stock_config(folder: Path) -> dict[str, Any]:
    """The config.json of a model whose weights are safe to read."""
    safe = any(folder.glob(WEIGHTS))
    require(safe, f"{folder} has no safetensors weights. Pickled weights are not read, because they can run code.")
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"The model in {folder} is damaged: {error}") from error


class _WithoutRandomWeights(TorchFunctionMode):
    """On the meta device, drawing them imports torch's compiler, which takes as long as torch itself."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if func.__name__ == "normal_" else func(*args, **(kwargs or {}))


def load_decoder(folder: Path, dtype: torch.dtype = torch.float32) -> Decoder:
    config = from_stock_config(read_stock_config(folder))
    try:
        stock = {key: weight for file in sorted(folder.glob(WEIGHTS)) for key, weight in load_file(file).items()}
    except (ValueError, SafetensorError) as error:
        raise UserError(f"The model in {folder} is damaged: {error}") from error
    with torch.device("meta"), _WithoutRandomWeights():
        decoder = Decoder(config, dtype)
    decoder.load_state_dict(from_stock_weights(stock, list(decoder.state_dict()), config), assign=True)
    return decoder.to(dtype).requires_grad_(False)
