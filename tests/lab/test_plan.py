import re
import shlex
from itertools import product
from pathlib import Path

import pytest

from vintagelm.analysis.plan import Machine, Plan, text_at_hand
from vintagelm.analysis.plan_budget import split
from vintagelm.analysis.scaling import Law
from vintagelm.cli import plan as command
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError


@pytest.fixture
def plan(capsys):
    def printed(line):
        command.main(shlex.split(line))
        return capsys.readouterr().out

    return printed


def pasted(printed):
    return read_settings(shlex.split(re.search(r"vintagelm train (.*)", printed)[1]))[0].config


def test_the_published_arithmetic(plan):
    gpt3 = plan("--parameters 175B train.tokens=300e9")
    assert "3.15e+23" in gpt3
    assert "1.7 a parameter" in gpt3
    assert "257,000 parameters on 5,150,000 tokens" in plan("--flops 7.95e12")
    assert "71,800 parameters on 1,440,000 tokens" in plan("--flops 6.18e11")


def test_hours_and_cost_follow_the_speed_and_the_gpus(plan):
    printed = plan("experiment=vintage340m --tokens-per-second 100000 --price 0.5 trainer.devices=2")
    assert "30,481 of 120 x 4096" in printed  # 2 x 1,828,842 sequences
    assert re.search(r"time +41.6 hours on 2 x 5090.*\ncost +41.62", printed)


@pytest.mark.parametrize(
    ("base", "flops"), [("", 1e14), ("experiment=vintage340m", 1e18), ("model=gpt250k tokenizer.kind=char", 1e15)]
)
def test_the_command_to_paste_spends_the_budget(plan, base, flops):
    config = pasted(plan(f"{base} train.epochs=3 --flops {flops}"))
    tokens = config.train.steps * config.train.step_tokens
    assert 0.98 * flops < 6 * config.model.parameters * tokens < 1.001 * flops
    assert 14 < tokens / config.model.parameters < 28


def test_money_is_spent_and_not_overspent(plan):
    printed = plan("experiment=vintage340m --money 20 --price 0.6 trainer.devices=4")
    assert 19.9 < float(re.search(r"cost +(.*)", printed)[1]) <= 20


def test_scarce_text_means_a_smaller_model_and_at_most_sixteen_epochs(plan):
    plenty, scarce = split(1e18, 1e12), split(1e18, 3e8)
    assert scarce[0] < plenty[0]
    assert 6 * scarce[0] * scarce[1] == pytest.approx(1e18)
    assert split(1e22, 1e6)[1] == 16e6
    assert "would need more text" in plan("--hours 10 --unique-tokens 5M")


def test_a_fitted_law_chooses_its_own_optimum(plan, made_up_run, tmp_path):
    law = Law(1.5, 40, 300, 0.3, 0.4)
    for width, steps in product([16, 64, 256], [100, 1000, 10_000]):
        made_up_run(f"{width}-{steps}", [], width=width, steps=steps, loss=law.loss)
    config = pasted(printed := plan(f"model.vocab_size=384 --flops 1e13 --law {tmp_path}"))
    assert config.model.parameters == pytest.approx(law.optimum(1e13)[0], rel=0.1)
    expected = law.loss(config.model.parameters, config.train.steps * config.train.step_tokens)
    assert float(re.search(r"Predicted loss: (\S+)", printed)[1]) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(UserError, match=r"model\.vocab_size=384"):
        plan(f"--flops 1e13 --law {tmp_path}")


def test_a_plan_agrees_with_the_real_run(finished_run):
    config = finished_run.config()
    plan, summary = Plan(config, text_at_hand(config, None), Machine()), finished_run.summary()
    assert (plan.model.parameters, plan.tokens, plan.flops) == (
        summary["parameters"],
        summary["tokens"],
        summary["flops"],
    )
    assert plan.text.tokens == pytest.approx(summary["tokens"] / summary["epochs"], rel=0.25)
    snapshots = sum(path.stat().st_size for path in finished_run.path.glob("snapshots/*/*"))
    assert plan.disk()["snapshots"] == pytest.approx(snapshots, rel=0.15)


def test_prepared_data_is_measured_and_needs_no_download(plan, finished_run):
    folder = Path(finished_run.read("data")["path"])
    megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    for more in "", "--unique-tokens 1B", "train.unique_tokens=1000":
        printed = plan(f"experiment=vintage340m data.prepared={folder} {more}")
        assert f": data {megabytes:.1f} MB, checkpoints" in printed
        assert "vocabulary 384" in printed


def test_training_on_part_of_a_text_still_stores_all_of_it(plan):
    whole, part = (plan(f"--unique-tokens 1B {more}") for more in ("", "train.unique_tokens=1000"))
    assert re.search(r"data [\d.]+ GB", whole)[0] in part


@pytest.mark.parametrize(
    ("line", "message"),
    {
        "experiment=books": "--unique-tokens",
        "--money 5": "needs --price",
        "--flops 1000": "too small",
        "--parameters 1B": "train.tokens",
        "experiment=paper_rates --flops 1e15": "sweep",
        "experiment=paper_rates --law runs": "sweep",
        "--parameters 1B train.tokens=1e9 --law runs": "fit --predict",
        "model.heads=5": "does not divide",
    }.items(),
)
def test_what_cannot_be_planned_is_explained(plan, line, message):
    with pytest.raises(UserError, match=message):
        plan(line)
