"""The sampler's one-token path against transformers.generate and against the whole forward pass."""

from dataclasses import replace

import pytest
import torch
from model.test_against_transformers import VARIANTS, scrambled
from transformers import AutoModelForCausalLM

from vintagelm.inference.config import Sampling
from vintagelm.inference.sampling import generate
from vintagelm.inference.snapshot import write_snapshot
from vintagelm.inference.stepper import stepper, store_by_input
from vintagelm.model.decoder import LayerCache
from vintagelm.tokens.tokenizer import Codec, fit_characters


@pytest.mark.parametrize("name", VARIANTS)
def test_greedy_tokens_are_those_of_transformers(name, tmp_path):
    config, prompt = VARIANTS[name], [5, 9, 7]
    decoder = scrambled(config)
    write_snapshot(tmp_path / "model", config, decoder.state_dict(), Codec(fit_characters(iter(["abc"]), 50)), {})
    stock = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    expected = stock.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=20, eos_token_id=None)
    steps = list(generate(decoder, prompt, Sampling(tokens=40, temperature=0), config.vocab_size))  # past the context
    assert len(steps) == 40
    assert [token for [token] in steps[:20]] == expected[0, 3:].tolist()
    decoder(expected[:, :-1], expected[:, 1:]).backward()  # sampling has left it fit for training
    assert decoder.head_weight.grad.abs().sum() > 0


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("name", VARIANTS)
@torch.no_grad()
def test_each_step_has_the_logits_of_the_whole_pass(name, rows, dtype, tolerance, monkeypatch):
    monkeypatch.setattr("vintagelm.inference.stepper.SHARED_FROM", 1000)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 6)
    config = replace(VARIANTS[name], norm_eps=0.1)  # large enough to show
    decoder = scrambled(config)
    tokens = torch.randint(config.vocab_size, (rows, config.context))
    expected = decoder.logits(decoder.hidden(tokens))
    decoder.compute_dtype = dtype
    store_by_input(decoder)
    step, caches = stepper(decoder), [LayerCache(config.context) for _ in decoder.blocks]
    found = torch.stack([step(column, caches) for column in tokens.T], dim=1)
    assert (found - expected).norm() / expected.norm() < tolerance
