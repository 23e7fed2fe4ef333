"""What is measured on a snapshot. Every snapshot of a run reads the same held-out text, so steps compare."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vintagelm.analysis.dynamics import Probes
from vintagelm.inference.config import Sampling
from vintagelm.inference.sampling import complete
from vintagelm.inference.snapshot import load_decoder
from vintagelm.lexicon.prompts import rewrite_prompt
from vintagelm.model.decoder import Attention, Decoder
from vintagelm.model.loss import token_losses
from vintagelm.tokens.order import validation_windows
from vintagelm.tokens.shards import Shards
from vintagelm.training.hardware import compute_dtype
from vintagelm.training.job import Job
from vintagelm.training.run import Row

TEXT_TOKENS, LONGEST_WINDOW = 4096, 512
REPEATED_ROWS, LONGEST_PERIOD = 8, 32

HeadScores = Callable[[Tensor], dict[str, Tensor]]  # attention (H, T, T) to a value for each head


def measure(job: Job, folder: Path, previous: Path | None, probes: Probes, device: torch.device) -> list[Row]:
    decoder = load_decoder(folder, compute_dtype(job.config.precision, device)).to(device)
    text = held_out_text(job).to(device)
    with torch.enable_grad():
        rows = on_text(decoder.requires_grad_(), text)
    weights = dict(decoder.named_parameters())
    with torch.no_grad():
        rows += norms("gradient_norm", ((name, each.grad) for name, each in weights.items()))
        decoder.zero_grad()
        rows += norms("weight_norm", weights.items())
        if previous:
            before = load_decoder(previous, torch.bfloat16).named_parameters()
            rows += norms("update_norm", ((name, weights[name].float() - old.to(device)) for name, old in before))
        rows += on_repeats(decoder, repeated_tokens(text))
        return rows + [row for each in probes.sentences for row in on_probe(decoder, job.shards, each, probes)]


def held_out_text(job: Job) -> Tensor:
    """Windows (B, T + 1), with about the tokens of one step at most."""
    length = min(job.config.train.context, LONGEST_WINDOW)
    tokens = min(TEXT_TOKENS, job.config.train.step_tokens)
    windows = validation_windows(job.shards.streams("validation"), length, tokens)
    return torch.from_numpy(np.stack([stream.read(start, length + 1) for stream, start in windows]))


def repeated_tokens(text: Tensor) -> Tensor:
    """Random sequences, each twice over. Their tokens come from the text, so the model has trained on them."""
    pool = text.unique()
    period = max(1, min(LONGEST_PERIOD, (text.shape[1] - 1) // 2, len(pool)))
    draw = np.random.RandomState(0)
    picks = np.stack([draw.permutation(len(pool))[:period] for _ in range(REPEATED_ROWS)])
    return pool[torch.from_numpy(picks).to(pool.device)].repeat(1, 2)


def norms(metric: str, tensors: Iterable[tuple[str, Any]]) -> list[Row]:
    """L2 norms by layer and part. Outside the blocks, the layer is None."""
    squares: dict[tuple[int | None, str], float] = defaultdict(float)
    for name, tensor in tensors:
        path = name.split(".")
        key = (int(path[1]), path[2]) if path[0] == "blocks" else (None, path[0])
        squares[key] += float(tensor.float().square().sum())
    return [{"metric": metric, "layer": key[0], "part": key[1], "value": total**0.5} for key, total in squares.items()]


@contextmanager
def watching_heads(decoder: Decoder, score: HeadScores) -> Iterator[list[Row]]:
    """A forward pass inside the block fills the list with each head's mean scores."""
    rows: list[Row] = []

    @torch.no_grad()
    def watch(layer: int, attention: Attention, inputs: tuple[Any, ...]) -> None:
        queries, keys, _ = attention.split_heads(*inputs[:2])
        keys = keys.repeat_interleave(queries.shape[1] // keys.shape[1], dim=1)
        future = torch.full((keys.shape[2],) * 2, -torch.inf, device=keys.device).triu(1)
        scores = [  # a sequence at a time, to bound the memory
            score(torch.baddbmm(future, query.float(), key.float().mT, alpha=attention.head_width**-0.5).softmax(-1))
            for query, key in zip(queries, keys, strict=True)
        ]
        for metric in scores[0]:
            means = torch.stack([each[metric] for each in scores]).mean(0).tolist()
            rows.extend({"metric": metric, "layer": layer, "head": h, "value": mean} for h, mean in enumerate(means))

    with ExitStack() as hooks:
        for layer, block in enumerate(decoder.blocks):
            hooks.enter_context(block.get_submodule("attention").register_forward_pre_hook(partial(watch, layer)))
        yield rows


def on_text(decoder: Decoder, text: Tensor) -> list[Row]:
    """Also leaves the gradient of the mean loss in the decoder."""

    def score(attention: Tensor) -> dict[str, Tensor]:
        entropy = -(attention * attention.clamp(min=1e-30).log()).sum(-1).mean(-1)
        return {"attention_entropy": entropy, "previous_token": attention.diagonal(-1, 1, 2).mean(-1)}

    inputs, targets = text[:, :-1], text[:, 1:]
    with watching_heads(decoder, score) as rows:
        hidden = decoder.hidden(inputs)
    loss = decoder.loss(hidden, decoder.head_weight, targets) / targets.numel()
    loss.backward()
    with torch.no_grad():
        # The same tokens late and early in a context, so that how hard they are cancels out.
        tail = max(1, inputs.shape[1] // 8)
        late, early = (
            token_losses(each[:, -tail:], decoder.head_weight, targets[:, -tail:]).mean()
            for each in (hidden, decoder.hidden(inputs[:, -2 * tail :]))
        )
    return [*rows, {"metric": "loss", "value": loss.item()}, {"metric": "in_context", "value": float(late - early)}]


def on_repeats(decoder: Decoder, tokens: Tensor) -> list[Row]:
    """An induction head looks from a repeated token to the one that followed it the first time."""
    period = tokens.shape[1] // 2
    if period < 2:
        return []
    with watching_heads(decoder, lambda each: {"induction": each.diagonal(1 - period, 1, 2)[:, 1:].mean(-1)}) as rows:
        hidden = decoder.hidden(tokens)
    loss = token_losses(hidden[:, period:-1], decoder.head_weight, tokens[:, period + 1 :]).mean()
    return [*rows, {"metric": "repeat_loss", "value": float(loss)}]


def on_probe(decoder: Decoder, shards: Shards, sentence: str, probes: Probes) -> list[Row]:
    """The mean loss of the sentence as the start of a document, as far as the context reaches, and a sample."""
    codec = shards.codec
    prompt = rewrite_prompt(sentence, codec, shards.folder)
    ids = [codec.end_id, *codec.encode(prompt)][: decoder.config.context + 1]
    tokens = torch.tensor([ids], device=decoder.head_weight.device)
    loss = token_losses(decoder.hidden(tokens[:, :-1]), decoder.head_weight, tokens[:, 1:]).mean()
    rows: list[Row] = [{"metric": "probe_loss", "probe": sentence, "value": float(loss)}]
    if probes.sample_tokens and loss.isfinite():
        [sample] = complete(decoder, codec, prompt, Sampling(tokens=probes.sample_tokens))
        rows.append({"metric": "probe_sample", "probe": sentence, "text": sample})
    return rows
