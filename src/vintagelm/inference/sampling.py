"""Continuing a prompt, several samples at a time, with a key-value cache."""

from collections.abc import Iterator

import torch
from tokenizers.decoders import DecodeStream
from torch import Tensor

from vintagelm.inference.config import Sampling
from vintagelm.inference.stepper import stepper, store_by_input
from vintagelm.model.decoder import Decoder, LayerCache
from vintagelm.tokens.tokenizer import Codec


def choose(logits: Tensor, settings: Sampling, generator: torch.Generator) -> Tensor:
    """One token for each row: (B, V) to (B, 1)."""
    if settings.banned:
        logits[:, list(settings.banned)] = -torch.inf
    if settings.temperature == 0:
        return logits.argmax(dim=-1, keepdim=True)
    best, tokens = logits.topk(min(settings.top_k or logits.shape[1], logits.shape[1]))
    probabilities = ((best - best[:, :1]) / settings.temperature).softmax(dim=-1)
    probabilities *= probabilities.cumsum(dim=-1) - probabilities < settings.top_p
    return tokens.gather(1, torch.multinomial(probabilities, 1, generator=generator))


@torch.inference_mode()
def generate(decoder: Decoder, prompt: list[int], settings: Sampling, vocab_size: int) -> Iterator[list[int]]:
    """The next token of every sample, step by step. Ids from `vocab_size` on are padding and never chosen."""
    context, device = decoder.config.context, decoder.head_weight.device
    generator = torch.Generator(device).manual_seed(settings.seed)
    history = [torch.tensor([prompt], device=device).expand(settings.samples, -1)]
    caches: list[LayerCache] = []
    store_by_input(decoder)
    step = stepper(decoder)
    for _ in range(settings.tokens):
        if caches and caches[0].length < context:
            logits = step(history[-1][:, 0], caches)
        else:  # at the start, read the prompt; with a full context, begin again from its last three quarters
            unread = torch.cat(history, dim=1)[:, -(max(1, context * 3 // 4) if caches else context) :]
            caches = [LayerCache(min(context, unread.shape[1] + settings.tokens)) for _ in decoder.blocks]
            logits = decoder.logits(decoder.hidden(unread, caches)[:, -1])
        history.append(choose(logits[:, :vocab_size], settings, generator))
        yield history[-1][:, 0].tolist()


def stream_text(decoder: Decoder, codec: Codec, prompt: str, settings: Sampling) -> Iterator[list[str]]:
    """The next piece of text of every sample, until each has ended its document or reached its length."""
    prompt_ids = codec.encode(prompt)
    # Seeded with the prompt, a stream keeps the space before the first word and waits for whole characters.
    streams = [DecodeStream(ids=prompt_ids, skip_special_tokens=False) for _ in range(settings.samples)]
    ended = [False] * settings.samples
    for tokens in generate(decoder, prompt_ids or [codec.end_id], settings, codec.size):
        ended = [done or token == codec.end_id for done, token in zip(ended, tokens, strict=True)]
        if all(ended):
            return
        yield [
            "" if done else stream.step(codec.tokenizer, token) or ""
            for stream, token, done in zip(streams, tokens, ended, strict=True)
        ]


def complete(decoder: Decoder, codec: Codec, prompt: str, settings: Sampling) -> list[str]:
    """Each sample's continuation, without the prompt."""
    steps = list(stream_text(decoder, codec, prompt, settings))
    return ["".join(pieces[index] for pieces in steps) for index in range(settings.samples)]
