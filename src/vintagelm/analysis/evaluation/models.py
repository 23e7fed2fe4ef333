"""Any causal model behind two methods: in our decoder where that can run it, or else through transformers."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vintagelm.errors import UserError, require, require_extra
from vintagelm.inference.config import Sampling
from vintagelm.inference.record import find_model
from vintagelm.inference.sampling import choose, complete
from vintagelm.inference.snapshot import load_model, read_stock_config
from vintagelm.inference.stock import from_stock_config
from vintagelm.model.loss import IGNORED, token_losses
from vintagelm.tokens.tokenizer import Codec
from vintagelm.training.hardware import best_device

BATCH_TOKENS = 2048


class Window(NamedTuple):
    text: int  # which of them it is from
    inputs: Tensor
    targets: Tensor


class Model:
    """In fp32, so that a result does not depend on the device."""

    codec: Codec
    context: int

    def __init__(self, folder: Path, stock: dict[str, Any]) -> None:
        self.folder, self.device, self.start_id = folder, best_device(), stock.get("bos_token_id")

    def losses(self, inputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def complete(self, prompt: str, settings: Sampling) -> list[str]:
        raise NotImplementedError

    @torch.inference_mode()
    def bits(self, texts: Sequence[str]) -> list[float]:
        """What each text costs as the start of a document. Windows overlap by a quarter; each token counts once."""
        start_id = self.codec.end_id if self.start_id is None else self.start_id
        windows = [
            Window(number, *window)
            for number, ids in enumerate(self.codec.encode_batch(texts))
            for window in self._windows(torch.tensor([start_id, *ids]))
        ]
        windows.sort(key=lambda window: -len(window.inputs))
        totals = [0.0] * len(texts)
        done = 0
        while done < len(windows):
            batch = windows[done : done + max(1, BATCH_TOKENS // len(windows[done].inputs))]
            inputs = pad_sequence([window.inputs for window in batch], batch_first=True)
            targets = pad_sequence([window.targets for window in batch], batch_first=True, padding_value=IGNORED)
            nats = self.losses(inputs.to(self.device), targets.to(self.device)).sum(dim=1).tolist()
            for window, cost in zip(batch, nats, strict=True):
                totals[window.text] += cost / math.log(2)
            done += len(batch)
        require(all(map(math.isfinite, totals)), f"The model in {self.folder} gives losses that are not finite.")
        return totals

    def _windows(self, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        scored = 0
        while scored < len(tokens) - 1:
            first = max(0, scored - self.context // 4)
            window = tokens[first : first + self.context + 1]
            targets = window[1:].clone()
            targets[: scored - first] = IGNORED
            yield window[:-1], targets
            scored = first + len(targets)


class OwnModel(Model):
    def __init__(self, folder: Path, stock: dict[str, Any]) -> None:
        super().__init__(folder, stock)
        loaded = load_model(str(folder))
        self.decoder, self.codec = loaded.decoder.to(self.device), loaded.codec
        self.context = self.decoder.config.context

    def losses(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return token_losses(self.decoder.hidden(inputs), self.decoder.head_weight, targets)

    def complete(self, prompt: str, settings: Sampling) -> list[str]:
        return complete(self.decoder, self.codec, prompt, settings)


class TransformersModel(Model):
    def __init__(self, folder: Path, stock: dict[str, Any]) -> None:
        super().__init__(folder, stock)
        require_extra("transformers", "hf")
        import transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        try:
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self.codec = Codec(tokenizer.backend_tokenizer, tokenizer.eos_token)
        except Exception as error:  # transformers has no common base for them
            raise UserError(f"transformers cannot load {folder}: {str(error).strip().splitlines()[0]}") from error
        self.network, report = loaded
        require(not report["missing_keys"], f"{folder} lacks the weight {min(report['missing_keys'], default='')}.")
        self.network.to(self.device).requires_grad_(False)
        self.network.generation_config = transformers.GenerationConfig()  # no repetition penalty of its own
        self.context = getattr(self.network.config.get_text_config(), "max_position_embeddings", None) or 2048
        self.prompt_start = [self.start_id] if tokenizer.encode("a")[0] == self.start_id else []
        first, second = self.network(torch.tensor([[0, 1], [0, 2]], device=self.device)).logits[:, 0]
        require(torch.allclose(first, second, atol=1e-3), f"The model in {folder} is not causal: it sees later tokens.")

    def losses(self, inputs: Tensor, targets: Tensor) -> Tensor:
        logits = self.network(inputs, use_cache=False).logits.flatten(0, 1)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, reduction="none").view_as(targets)

    def complete(self, prompt: str, settings: Sampling) -> list[str]:
        ids, end = [*self.prompt_start, *self.codec.encode(prompt)], self.codec.end_id
        require(len(ids) < self.context, f"A prompt is longer than the context of {self.folder}.")
        generator = torch.Generator(self.device).manual_seed(settings.seed)

        def ours(_: Tensor, logits: Tensor) -> Tensor:
            """Leave one token to take, so that every model is sampled by the same code."""
            chosen = choose(logits[:, : self.codec.size], settings, generator)
            return torch.full_like(logits, -torch.inf).scatter_(1, chosen, 0)

        inputs = torch.tensor([ids] * settings.samples, device=self.device)
        rows = self.network.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=min(settings.tokens, self.context - len(ids)),
            logits_processor=[ours],
            eos_token_id=end,
            pad_token_id=end,
        )
        added = ([token for token in row[len(ids) :] if token != end] for row in rows.tolist())
        return [self.codec.decode(ids + tokens)[len(self.codec.decode(ids)) :] for tokens in added]


def open_model(name: str) -> Model:
    folder = find_model(name)
    stock = read_stock_config(folder)
    if _fits_our_decoder(stock) and (folder / "tokenizer.json").is_file():
        return OwnModel(folder, stock)
    if not Path(name).expanduser().exists():
        from huggingface_hub import snapshot_download

        # Loaded from a folder: given a name, transformers may ask the Hub to convert the model.
        snapshot_download(name, revision=folder.name, allow_patterns=["*.json", "merges.txt", "*.model"])
    return TransformersModel(folder, stock)


def _fits_our_decoder(stock: dict[str, Any]) -> bool:
    try:
        from_stock_config(stock)
    except UserError:
        return False
    return True
