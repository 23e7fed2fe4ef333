"""A sweep: what is left to do, in what order, and how it went."""

import logging
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from vintagelm.analysis.scaling_runs import Trial, grouped, results_table
from vintagelm.analysis.tables import text_table
from vintagelm.errors import require
from vintagelm.prepare import prepare
from vintagelm.training.config import LENGTH_KEYS, Config
from vintagelm.training.run import Run
from vintagelm.training.sweep_jobs import EXIT_STATUS, Chain, run_here

log = logging.getLogger(__name__)

# Runs the chains somewhere else, logging to the folder, and gives each job's exit status.
Launch = Callable[[list[Chain], Path], dict[Path, int]]


def sweep(configs: list[Config], launch: Launch | None = None) -> int:
    """The exit status: 0 only if every job has finished. A job that fails does not stop the rest."""
    require(
        len({config.run_path for config in configs}) == len(configs),
        "Several jobs of this sweep would share a run directory. Sweep only over settings that change the result.",
    )
    ranks = os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS", "1")
    require(ranks == "1", "A sweep starts its own ranks. Start it once, without torchrun or srun.")
    folder = Path(os.path.commonpath([config.run_path.absolute().parent for config in configs]))
    missing = [config for config in configs if not Run(config.run_path).finished_with(config)]
    log.info("%d of %d jobs to do, in %s.", len(missing), len(configs), folder)
    for alike in grouped(missing, lambda config: repr((config.data, config.tokenizer, config.data_dir))):
        if not alike[0].init_from:  # which brings its own tokenizer
            prepare(alike[0].data, alike[0].tokenizer, alike[0].data_path)

    waiting = [chain for chain in chains(configs) if any(config in missing for config in chain)]
    statuses = {}
    if waiting:
        statuses = launch(waiting, folder) if launch else run_here(waiting)
    outcomes = [_outcome(config, statuses.get(config.run_path)) for config in configs]
    _print_results(configs, outcomes)
    print(f"\nNext:\n  vintagelm report {shlex.quote(os.path.relpath(folder))}")
    if any(outcome.startswith("failed") for outcome in outcomes):
        return 1
    return next((EXIT_STATUS[worst] for worst in ("diverged", "stopped") if worst in outcomes), 0)


def chains(configs: list[Config]) -> list[Chain]:
    """Runs that differ only in length, shortest first: each can take over the stable steps of the one before."""

    def length(config: Config) -> tuple[str, float]:
        return next((key, value) for key in LENGTH_KEYS if (value := getattr(config.train, key)))

    def kin(config: Config) -> object:
        key = f"train.{length(config)[0]}"
        shares = config.sweep.branch and config.optim.schedule == "wsd"
        return (key, Trial(Run(config.run_path), config).apart_from(key)) if shares else config.run_path

    return [sorted(alike, key=length) for alike in grouped(configs, kin)]


def _outcome(config: Config, status: int | None) -> str:
    run = Run(config.run_path)
    if run.finished_with(config):
        return "finished"
    if run.summary().get("status") == "diverged":
        return "diverged"
    return "stopped" if status in (None, 0, EXIT_STATUS["stopped"]) else f"failed ({status})"


def _print_results(configs: list[Config], outcomes: list[str]) -> None:
    trials = [Trial(Run(config.run_path), config) for config in configs]
    rows = [row | {"status": outcome} for row, outcome in zip(results_table(trials), outcomes, strict=True)]
    print(f"\n{text_table(rows)}")
    if saved := sum(_inherited_flops(trial) for trial in trials if trial.finished):
        total = sum(trial.summary.get("flops", 0) for trial in trials)
        print(f"Branching saved {saved:.3g} of {total:.3g} FLOPs ({saved / total:.0%}).")
    if set(outcomes) != {"finished"}:
        print("The same command takes up what is unfinished.")


def _inherited_flops(trial: Trial) -> float:
    return trial.summary["flops"] * trial.run.read("branch").get("step", 0) / trial.summary["steps"]
