"""Train a model, or resume its run."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from vintagelm.cli._overrides import answer_help
from vintagelm.errors import UserError

if TYPE_CHECKING:
    from vintagelm.training.config import Config


def main(arguments: list[str]) -> int:
    answer_help("train", "experiment=books data.path=~/books model=20m train.epochs=2", arguments)
    from vintagelm.cli._settings import read_settings
    from vintagelm.training.config import parse_config
    from vintagelm.training.earlier_runs import keep_earlier_data, keep_earlier_recipe, require_same_text
    from vintagelm.training.given_data import check_given_data
    from vintagelm.training.ranks import is_first_rank
    from vintagelm.training.sweep_jobs import EXIT_STATUS
    from vintagelm.training.train import train

    if len(arguments) == 2 and arguments[0] == "--job":  # how a sweep starts each of its jobs
        status = train(parse_config(json.loads(Path(arguments[1]).read_bytes())))
        return EXIT_STATUS.get(status, 0) if is_first_rank() else 0
    if not (requests := read_settings(arguments)):
        return 0
    configs = [request.config for request in requests]
    if not any("optim.centre_embedding=" in each for each in requests[0].overrides):  # what is typed stands
        configs = keep_earlier_recipe(configs)
    for config in configs:
        require_same_text(config)
    check_given_data(configs)
    configs = keep_earlier_data(configs)
    if requests[0].swept:
        from vintagelm.training.sweep import sweep

        return sweep(configs, requests[0].launcher)
    status = train(configs[0])
    if not is_first_rank():
        return 0  # Lightning kills every rank when one fails, and the first may still be saving
    _conclude(configs[0], status)
    return EXIT_STATUS.get(status, 0)


def _conclude(config: "Config", status: str) -> None:
    from vintagelm.training.run import Run

    run = Run(config.run_path)
    summary = run.summary()
    if status in ("stopped", "diverged"):
        advice = "The same command resumes it." if status == "stopped" else "Its events.jsonl says how."
        print(f"The run in {run.path} has {status}. {advice}")
        return
    print(
        f"\nThe run in {run.path} has {status}: {summary['steps']:,} steps in {summary['train_seconds']:,.0f} s, "
        f"validation loss {summary['val_loss']:.3f}, {summary['val_bpb']:.3f} bits per byte."
    )
    if status == "already finished":
        print("To train it again, give another run_dir.")
    if status == "finished" and config.sample_prompt and run.snapshots():
        print(f"\n{_sample(run.path, config.sample_prompt)}")
    folder = shlex.quote(str(run.path))
    prompt = f" --prompt {shlex.quote(config.sample_prompt)}" if config.sample_prompt else ""
    onwards = "train experiment=books data.path=YOUR_BOOKS" if config.data.chosen == ["pydoc"] else f"eval {folder}"
    print("\nNext:", f"sample {folder}{prompt}", f"report {folder}", onwards, sep="\n  vintagelm ")


def _sample(run: Path, prompt: str) -> str:
    from vintagelm.inference.config import Sampling
    from vintagelm.inference.sampling import complete
    from vintagelm.inference.snapshot import load_model
    from vintagelm.lexicon.prompts import rewrite_prompt

    model = load_model(str(run))
    try:
        prompt = rewrite_prompt(prompt, model.codec, model.folder)
    except UserError as error:  # the run itself has succeeded
        return f"No sample: {error}"
    return prompt + complete(model.decoder, model.codec, prompt, Sampling(tokens=100))[0]
