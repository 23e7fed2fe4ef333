"""Splitting a batch into passes that fit in memory."""

import math
from dataclasses import replace

import pytest
import torch

from runs import SMALL
from vintagelm.model import memory
from vintagelm.model.config import ModelConfig
from vintagelm.model.decoder import Decoder
from vintagelm.training import fast_path

VINTAGE = ModelConfig(layers=20, width=1024, heads=16, kv_heads=4, mlp_width=4096, context=4096, vocab_size=32_000)


@pytest.mark.parametrize(("dtype", "amx"), [(torch.float32, False), (torch.bfloat16, False), (torch.bfloat16, True)])
@pytest.mark.parametrize("switches", [{}, {"qk_norm": True, "dropout": 0.1}, {"mlp": "gelu"}])
def test_the_memory_estimate_covers_what_autograd_keeps(monkeypatch, dtype, amx, switches):
    monkeypatch.setattr("vintagelm.model.attention.HAS_AMX", amx)

    def kept(layers, rows):
        decoder, storages = Decoder(replace(SMALL, layers=layers, **switches), dtype), {}

        def note(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            hidden = decoder.hidden(torch.zeros(rows, 32, dtype=torch.long), dropout_seeds=range(rows))
        assert hidden.requires_grad
        return sum(storages.values())

    per_token = (kept(2, 2) - kept(2, 1) - kept(1, 2) + kept(1, 1)) / 32
    banded = dtype == torch.bfloat16 and not amx
    assert per_token <= memory.block_bytes(replace(SMALL, **switches), dtype.itemsize, banded) < 1.3 * per_token


@pytest.mark.parametrize(("gigabytes", "recomputes"), [(80, False), (32, False), (24, False), (12, True)])
def test_vintage340m_is_split_to_fit_a_card(gigabytes, recomputes):
    budget = memory.USABLE_SHARE * gigabytes * 2**30 - memory.state_bytes(VINTAGE)
    passes = memory.plan_passes(VINTAGE, 4096, 120, "auto", budget, 2, "cuda")
    assert passes.count * passes.rows == 120
    assert (0 < passes.recomputed_blocks < 20) == recomputes
    assert memory.pass_bytes(VINTAGE, passes.rows * 4096, passes.recomputed_blocks, 2, "cuda") <= budget


@pytest.mark.parametrize(("width", "item_bytes", "rows"), [(256, 2, 8), (512, 2, 4), (512, 4, 8), (4096, 2, 1)])
def test_a_wide_model_takes_smaller_passes_on_a_cpu_in_bf16(width, item_bytes, rows):
    passes = memory.plan_passes(replace(SMALL, width=width), 256, 16, "auto", math.inf, item_bytes, "cpu")
    assert (passes.rows, passes.count) == (rows, 16 // rows)


@pytest.mark.parametrize(("rows", "expected"), [(120, (8, 15)), (110, (10, 11)), (113, (9, 13))])
def test_a_smaller_pass_is_better_than_padding(rows, expected):
    passes = memory.plan_passes(VINTAGE, 4096, rows, "auto", math.inf, 2, "cuda")
    assert (passes.count, passes.rows) == expected


@pytest.mark.parametrize(("room", "roomy"), [(1.9, False), (2, True)])
def test_a_graph_needs_room_for_a_second_pass(room, roomy):
    budget = room * memory.pass_bytes(VINTAGE, 4096, 0, 2, "cuda")
    assert memory.plan_passes(VINTAGE, 4096, 1, "auto", budget, 2, "cuda").roomy == roomy


@pytest.mark.parametrize(("strategy", "state_share"), [("ddp", 1), ("fsdp2", 1 / 4)])
def test_a_rank_has_its_part_of_the_memory_less_its_weights_and_moments(lab, monkeypatch, strategy, state_share):
    job = lab.job(f"trainer.strategy={strategy}")
    monkeypatch.setattr(fast_path, "memory_bytes", lambda device, local_ranks: 1e9 / local_ranks)
    monkeypatch.setattr(memory, "plan_passes", lambda *_, rows, budget, **__: (rows, budget))
    budget = 0.85 * 5e8 - 16 * job.model.parameters * state_share
    assert fast_path.plan_passes(job, torch.float32, torch.device("cpu"), 4, 2) == (2, pytest.approx(budget))
