"""Say what a run will take, or what run a budget will buy."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from vintagelm.analysis.devices import GPUS
from vintagelm.cli import command_parser
from vintagelm.cli._numbers import positive_number
from vintagelm.errors import UserError, require

if TYPE_CHECKING:
    from vintagelm.analysis.plan import Machine, Text
    from vintagelm.cli._settings import Request
    from vintagelm.training.config import Config

NUMBERS = {
    "--price": "of one GPU for an hour",
    "--utilisation": "the share of the GPU's rated speed (default: 0.45)",
    "--tokens-per-second": "a measured speed, over all GPUs, in place of that",
    "--unique-tokens": "the training text at hand",
    "--parameters": "with train.tokens: the arithmetic for a model of any size",
}
BUDGETS = {"--flops": "by 6ND", "--hours": "on all the GPUs together", "--money": "at --price"}


def main(arguments: list[str]) -> None:
    parser = command_parser("plan", "experiment=vintage340m --gpu 5090 --price 0.60")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train; trainer.devices counts GPUs")
    parser.add_argument("-m", "--multirun", action="store_true", help="plan a sweep")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own configs, laid out like conf/")
    parser.add_argument("--gpu", type=str.lower, choices=list(GPUS), default="5090", help="default: 5090")
    for flag, described in NUMBERS.items():
        parser.add_argument(flag, type=positive_number, metavar="N", help=described)
    budgets = parser.add_mutually_exclusive_group()
    for flag, described in BUDGETS.items():
        budgets.add_argument(flag, type=positive_number, metavar="N", help=f"choose a run for this budget, {described}")
    parser.add_argument("--law", type=Path, metavar="DIR", help="runs to fit, in place of 20 tokens a parameter")
    given = parser.parse_intermixed_args(arguments)
    budget = given.flops or given.hours or given.money
    require(given.price or not given.money, "--money needs --price, that of one GPU for an hour.")
    require((given.utilisation or 0) <= 1, "--utilisation is a share, at most 1.")
    require(not (budget and given.parameters), "A budget chooses the size. Leave out --parameters.")
    require(not (budget and given.tokens_per_second), "A budget changes the model's speed. Give --utilisation.")
    require(not (given.law and given.parameters), "--law needs a real model. Use `vintagelm fit --predict` instead.")

    from vintagelm.analysis.plan import Machine, Plan, arithmetic, assumptions, sweep_table, text_at_hand

    command, requests = _settings(given)
    require(
        len(requests) == 1 or not (budget or given.parameters or given.law),
        "This is a sweep. Name a single run instead.",
    )
    config = requests[0].config
    count = (1 if config.trainer.devices == "auto" else config.trainer.devices) * config.trainer.num_nodes
    machine = Machine(given.gpu, count, given.price, given.utilisation or Machine.utilisation, given.tokens_per_second)
    text = text_at_hand(config, given.unique_tokens)
    if given.parameters:
        require(config.train.tokens, "--parameters needs a length in train.tokens.")
        _print(arithmetic(given.parameters, config.train.tokens or 0, text, machine, 6 * given.parameters))
    elif len(requests) > 1:
        print(sweep_table([Plan(r.config, text_at_hand(r.config, given.unique_tokens), machine) for r in requests]))
    else:
        _one_run(given, command, config, text, machine)
    print(f"\n{assumptions(machine)}")


def _settings(given: argparse.Namespace) -> tuple[list[str], list["Request"]]:
    """The arguments for `train`, and the jobs that they give."""
    from vintagelm.cli._settings import read_settings

    options = ["--config-dir", given.config_dir] if given.config_dir else []
    options += ["-m"] if given.multirun else []
    command = [*options, *given.overrides]
    try:
        return command, read_settings(command)
    except UserError:  # a plan needs no text; any other fault comes up again
        if any(each.startswith("data.path=") for each in command):
            raise
        command = [*options, "data.path=YOUR_BOOKS", *given.overrides]
        return command, read_settings(command)


def _one_run(given: argparse.Namespace, command: list[str], config: "Config", text: "Text", machine: "Machine") -> None:
    from vintagelm.analysis.plan import Plan
    from vintagelm.analysis.plan_budget import Budget, design
    from vintagelm.analysis.scaling_study import prediction, study_path
    from vintagelm.training.config import LENGTH_KEYS

    study = study_path(given.law.expanduser()) if given.law else None
    fit = study.fit if study else None
    if study:
        study.require_law_for(config.tokenizer)
    budget = Budget(given.flops, given.money / given.price / machine.count if given.money else given.hours)
    if budget.flops or budget.hours:
        plan, overrides, ideal = design(config, text, machine, budget, fit.law if fit else None)
        replaced = {*overrides, *(f"train.{key}" for key in LENGTH_KEYS)}
        kept = [each for each in command if each.lstrip("+").partition("=")[0] not in replaced]
        added = [f"{key}={value}" for key, value in overrides.items()]
        print(f"{ideal}\n\n  vintagelm train {shlex.join([*kept, *added])}\n")
    else:
        plan = Plan(config, text, machine)
    _print(plan.lines())
    if fit and study:
        print("", *prediction(fit, plan.model.parameters, plan.tokens, text.tokens), *study.notes, sep="\n")


def _print(lines: dict[str, str]) -> None:
    print("\n".join(f"{name:12}{value}" for name, value in lines.items()))
