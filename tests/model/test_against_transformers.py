"""Each variant of the decoder against its stock class, loaded from a real snapshot folder."""

from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from vintagelm.inference.snapshot import load_model, write_snapshot
from vintagelm.inference.stock import to_stock_weights
from vintagelm.model.config import ModelConfig
from vintagelm.model.decoder import Decoder
from vintagelm.model.loss import IGNORED
from vintagelm.tokens.tokenizer import Codec, fit_characters

BASE = ModelConfig(layers=2, width=32, heads=4, mlp_width=48, context=24, vocab_size=50)
VARIANTS = {
    "LlamaForCausalLM": replace(BASE, kv_heads=2, rope_base=500.0),
    "LlamaForCausalLM with biases": replace(BASE, bias=True, tied=False),
    "Qwen3ForCausalLM": replace(BASE, qk_norm=True, kv_heads=1, head_size=16),
    "ArceeForCausalLM": replace(BASE, mlp="gelu"),
    "GPT2LMHeadModel": replace(BASE, norm="layer", positions="learned", mlp="gelu", bias=True, tied=False),
    "GPT2LMHeadModel tied": replace(BASE, norm="layer", positions="learned", mlp="gelu_tanh", bias=True),
}


def scrambled(config):
    """Weights large enough for attention to matter, and no gain or bias left at its neutral value."""
    torch.manual_seed(0)
    decoder = Decoder(config)
    with torch.no_grad():
        for weight in decoder.parameters():
            weight.normal_(mean=float(weight.ndim == 1), std=0.3)
    return decoder


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_loss_and_gradients(name, tmp_path, monkeypatch):
    monkeypatch.setattr("vintagelm.model.loss.chunk_tokens", lambda *_: 14)  # several chunks, the last one short
    config, folder = VARIANTS[name], tmp_path / "model"
    ours = scrambled(config)
    write_snapshot(folder, config, ours.state_dict(), Codec(fit_characters(iter(["abc"]), 50)), {})
    stock, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert type(stock).__name__ == name.split()[0]
    assert not any(report.values())
    assert stock.num_parameters() == config.parameters == sum(each.numel() for each in ours.parameters())

    tokens, targets = torch.randint(50, (2, 3, config.context))
    targets[0, 5:] = IGNORED
    logits = stock(tokens).logits
    torch.testing.assert_close(ours.logits(ours.hidden(tokens)), logits, atol=1e-4, rtol=1e-4)

    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")
    loss = ours(tokens, targets)
    torch.testing.assert_close(loss, expected)
    with torch.no_grad():
        torch.testing.assert_close(ours(tokens, targets), expected)
    (loss / 7).backward()
    (expected / 7).backward()
    gradients = to_stock_weights({key: each.grad for key, each in ours.named_parameters()}, config)
    torch.testing.assert_close(gradients, {k: each.grad for k, each in stock.named_parameters()}, atol=1e-4, rtol=1e-3)

    # And the other way: what transformers itself saves loads into our decoder.
    stock.save_pretrained(folder)
    reloaded = load_model(str(folder)).decoder
    torch.testing.assert_close(reloaded.logits(reloaded.hidden(tokens)), logits, atol=1e-4, rtol=1e-4)
