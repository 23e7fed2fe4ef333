"""Train a model, or resume its run."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from vintagelm.cli._overrides import answer_help

if TYPE_CHECKING:
    from vintagelm.training.config import Config


def main(arguments: list[str]) -> int:
    answer_help("train", "experiment=books data.path=~/books model=20m train.epochs=2", arguments)
    from vintagelm.cli._settings import read_settings
    from vintagelm.training.config import parse_config
    from vintagelm.training.ranks import is_first_rank
    from vintagelm.training.sweep_jobs import EXIT_STATUS
    from vintagelm.training.train import train

    if len(arguments) == 2 and arguments[0] == "--job":  # how a sweep starts each of its jobs
        status = train(parse_config(json.loads(Path(arguments[1]).read_bytes())))
        return EXIT_STATUS.get(status, 0) if is_first_rank() else 0
    if not (requests := read_settings(arguments)):
        return 0
    if requests[0].swept:
        from vintagelm.training.sweep import sweep

        return sweep([request.config for request in requests], requests[0].launcher)
    status = train(requests[0].config)
    if not is_first_rank():
        return 0  # Lightning kills every rank when one fails, and the first may still be saving
    _conclude(requests[0].config, status)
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
    if status == "finished" and config.sample_prompt and run.snapshots():
        from vintagelm.inference.config import Sampling
        from vintagelm.inference.sampling import complete
        from vintagelm.inference.snapshot import load_model

        model = load_model(str(run.path))
        [sample] = complete(model.decoder, model.codec, config.sample_prompt, Sampling(tokens=100))
        print(f"\n{config.sample_prompt}{sample}")
    print(
        f"\nNext:\n  vintagelm sample {shlex.quote(str(run.path))} --prompt {shlex.quote(config.sample_prompt)}"
        f"\n  vintagelm report {shlex.quote(str(run.path))}"
        "\n  vintagelm train experiment=books data.path=YOUR_BOOKS    # or another run_dir=..., to train this again"
    )
