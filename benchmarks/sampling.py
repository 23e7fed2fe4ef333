"""Tokens a second of our sampler and of transformers.generate, on one snapshot of each named size.

    python benchmarks/sampling.py 1m 20m vintage340m --tokens 64

The weights are random, which changes nothing in the work. transformers runs in fp32 and in its default, bf16.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import transformers

from vintagelm.cli._settings import read_settings
from vintagelm.inference.config import Sampling
from vintagelm.inference.sampling import generate
from vintagelm.inference.snapshot import load_decoder, write_snapshot
from vintagelm.model.decoder import Decoder
from vintagelm.tokens.tokenizer import Codec, fit_characters
from vintagelm.training.hardware import compute_dtype

PROMPT = list(range(2, 10))


def ours(decoder, settings):
    return len(list(generate(decoder, PROMPT, settings, decoder.config.vocab_size)))


def theirs(model, settings):
    options = {name: getattr(settings, name) for name in ("temperature", "top_k", "top_p")}
    prompt = torch.tensor([PROMPT] * settings.samples)
    output = model.generate(prompt, do_sample=True, max_new_tokens=settings.tokens, eos_token_id=None, **options)
    return output.shape[1] - len(PROMPT)


def speeds(samplers, settings, repeats):
    best = dict.fromkeys(samplers, 0.0)
    for sampler in samplers.values():
        sampler(replace(settings, tokens=2))
    for _ in range(repeats):
        for name, sampler in samplers.items():
            started = time.perf_counter()
            best[name] = max(best[name], sampler(settings) * settings.samples / (time.perf_counter() - started))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--samples", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in given.models:
        config = replace(read_settings([f"model={name}", "data=pydoc"])[0].config.model, zero_init=False)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / name
            weights = Decoder(config).initialise(0).bfloat16().state_dict()
            write_snapshot(folder, config, weights, Codec(fit_characters(iter(["a"]), 3)), {})
            samplers = {"vintagelm": partial(ours, load_decoder(folder, compute_dtype("auto", torch.device("cpu"))))}
            for dtype in ("float32", "bfloat16"):
                stock = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
                samplers[f"transformers {dtype}"] = partial(theirs, stock)
            best = speeds(samplers, Sampling(tokens=given.tokens, samples=given.samples), given.repeats)
        ratio = best["vintagelm"] / max(speed for key, speed in best.items() if key != "vintagelm")
        print(name, *(f"{key} {speed:,.1f}" for key, speed in best.items()), f"{ratio:.2f}x the faster", sep="; ")


if __name__ == "__main__":
    main()
