"""The recorded dynamics against the same quantities computed with transformers."""

import shutil

import pandas as pd
import pytest
import torch
from model.test_against_transformers import VARIANTS, scrambled
from transformers import AutoModelForCausalLM

from faults import callback
from runs import identical
from vintagelm.analysis import dynamics_measures as measures
from vintagelm.analysis.dynamics import OPENINGS, Probes, read_dynamics, tables
from vintagelm.cli import dynamics as command
from vintagelm.errors import UserError
from vintagelm.inference.snapshot import write_snapshot
from vintagelm.tokens.tokenizer import Codec, fit_characters
from vintagelm.training.run import Run
from vintagelm.training.stored import open_job


def values(rows, metric, **where):
    return [row["value"] for row in rows if row["metric"] == metric and where.items() <= row.items()]


def stock_model(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "Qwen3ForCausalLM", "GPT2LMHeadModel"])
def test_head_scores(name, tmp_path):
    decoder = scrambled(VARIANTS[name])
    write_snapshot(tmp_path / "model", decoder.config, decoder.state_dict(), Codec(fit_characters(iter("a"), 9)), {})
    stock, text = stock_model(tmp_path / "model"), torch.randint(50, (3, 25))
    repeats = measures.repeated_tokens(text)
    assert repeats.shape[1] == 24
    with torch.no_grad():
        plain, repeated = (stock(each, output_attentions=True) for each in (text[:, :-1], repeats))
        rows = measures.on_repeats(decoder, repeats)
    rows += measures.on_text(decoder, text)

    attention, on_repeats = torch.stack(plain.attentions), torch.stack(repeated.attentions)  # (L, B, H, T, T)
    after_first_time = [on_repeats[..., at, at - 12 + 1] for at in range(12, 24)]
    expected = {
        "attention_entropy": torch.distributions.Categorical(attention).entropy().mean((1, 3)),
        "previous_token": torch.stack([attention[..., at, at - 1] for at in range(1, 24)]).mean((0, 2)),
        "induction": torch.stack(after_first_time).mean((0, 2)),
        "repeat_loss": torch.nn.functional.cross_entropy(repeated.logits[:, 12:-1].mT, repeats[:, 13:]),
    }
    for metric, wanted in expected.items():
        assert values(rows, metric) == pytest.approx(wanted.flatten().tolist(), abs=1e-4)


def test_recorded_losses_and_norms(finished_run):
    table = pd.read_parquet(finished_run.path / "dynamics")
    assert sorted(table.step.unique()) == list(finished_run.snapshots())
    assert table.query("step == 30 and metric == 'probe_sample'").probe.tolist() == list(OPENINGS)

    job, rows = open_job(finished_run.path), [row for row in read_dynamics(finished_run) if row["step"] == 30]
    stock, before = (stock_model(finished_run.snapshot_path(step)) for step in (30, 20))

    def loss(tokens, last=0):
        return torch.nn.functional.cross_entropy(stock(tokens[:, :-1]).logits[:, -last:].mT, tokens[:, 1:][:, -last:])

    text, codec = measures.held_out_text(job), job.shards.codec
    loss(text).backward()
    now, then = (torch.nn.utils.parameters_to_vector(each.model.layers[1].mlp.parameters()) for each in (stock, before))
    gradient = torch.cat([each.grad.flatten() for each in stock.model.layers[1].mlp.parameters()])
    probe = torch.tensor([[codec.end_id, *codec.encode(OPENINGS[2])][:33]])
    for metric, where, expected in [
        ("loss", {}, loss(text)),
        ("in_context", {}, loss(text, 4) - loss(text[:, -9:], 4)),
        ("probe_loss", {"probe": OPENINGS[2]}, loss(probe)),
        ("weight_norm", {"layer": 1, "part": "mlp"}, now.norm()),
        ("update_norm", {"layer": 1, "part": "mlp"}, (now - then).norm()),
        ("gradient_norm", {"layer": 1, "part": "mlp"}, gradient.norm()),
    ]:
        assert values(rows, metric, **where) == pytest.approx([expected.item()], abs=1e-4)


def test_live_through_a_rollback_equals_afterwards_and_leaves_training_alone(lab, capsys):
    settings = callback("NaNGradient", first=23, last=25), "snapshots.early=false", "snapshots.every=7"
    live = lab.train(*settings, "callbacks.dynamics.sample_tokens=24")  # the default, which the command takes
    later = lab.train(*settings, "callbacks.dynamics=null", name="later")
    assert (live.path / "abandoned").exists()
    assert identical(live, later)
    assert not tables(later)
    command.main([str(later.path)])
    assert read_dynamics(later) == read_dynamics(live)
    assert len(capsys.readouterr().out.splitlines()) == len(live.snapshots()) + 3

    shutil.rmtree(later.snapshot_path(7))
    command.main([str(later.path), "--probe", "A class"])
    probed = {row["step"] for row in read_dynamics(later) if row["probe"] == "A class"}
    assert probed == tables(later).keys() - {7} != tables(later).keys()


def test_a_table_of_other_weights_is_left_out(finished_run, tmp_path):
    run = Run(shutil.copytree(finished_run.path, tmp_path / "run"))
    shutil.copy(run.snapshot_path(10) / "snapshot.json", run.snapshot_path(20))
    assert {row["step"] for row in read_dynamics(run)} == run.snapshots().keys() - {20}


def test_a_failure_does_not_end_training(lab, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(measures, "measure", no_room)
    assert not tables(lab.train("train.steps=3"))


@pytest.mark.parametrize("arguments", [([""], 1), ([1851], 1), ({"a": "b"}, 1), (None, -1)])
def test_bad_probes_are_refused(arguments):
    with pytest.raises(UserError):
        Probes.of(*arguments)
