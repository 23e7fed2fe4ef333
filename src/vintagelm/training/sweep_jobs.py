"""Running a sweep's jobs on this machine, each in a process of its own, so that it can start its own ranks."""

import json
import logging
import multiprocessing
import multiprocessing.connection
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import loky

from vintagelm.training.config import Config
from vintagelm.training.run import Run
from vintagelm.training.signals import request_stop_on_signal

log = logging.getLogger(__name__)

EXIT_STATUS = {"stopped": 143, "diverged": 3}
PRELOADED = ["vintagelm.training.train", "vintagelm.training.fit", "torch._dynamo"]

Chain = list[Config]  # each may branch from the one before
Slot = dict[str, str]  # the environment that gives a job its share of the machine


def visible_gpus() -> list[str]:
    """Without loading CUDA."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return [] if listed.returncode else listed.stdout.split()


def slots(configs: list[Config], gpus: list[str]) -> list[Slot]:
    """One for each job that may run at the same time."""
    ranks = max(len(gpus) if config.trainer.devices == "auto" else config.trainer.devices for config in configs) or 1
    groups = [gpus[first : first + ranks] for first in range(0, len(gpus) - ranks + 1, ranks)]
    asked = configs[0].sweep.parallel
    count = min(max(1, len(groups)) if asked == "auto" else asked, len(configs))
    if count == 1:
        return [{}]
    cores = max(1, loky.cpu_count() // (count * ranks))  # unlike os.cpu_count, this knows a container's quota
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(cores))}
    visible = [{"CUDA_VISIBLE_DEVICES": ",".join(group)} for group in groups] or [{}]
    return [threads | visible[index % len(visible)] for index in range(count)]


def run_here(chains: list[Chain]) -> dict[Path, int]:
    configs = [config for chain in chains for config in chain]
    gpus = [] if all(config.trainer.accelerator == "cpu" for config in configs) else visible_gpus()
    # Forking a server that has imported torch saves seconds a job, but is not safe with CUDA or on macOS.
    return run_chains(chains, slots(configs, gpus), fork=sys.platform == "linux" and not gpus)


def run_chains(chains: list[Chain], free: list[Slot], fork: bool = False) -> dict[Path, int]:
    """Each job's exit status, by its directory. One that was not started has none."""
    context: Any = multiprocessing.get_context("forkserver" if fork else "spawn")
    context.set_forkserver_preload(PRELOADED)
    jobs = [chain[:end] for chain in chains for end in range(1, len(chain) + 1)]  # each with those before it
    jobs = [job for job in jobs if not Run(job[-1].run_path).finished_with(job[-1])]
    side_by_side, total = len(free) > 1, len(jobs)
    running: dict[Any, tuple[Path, Slot]] = {}
    statuses: dict[Path, int] = {}
    stop: set[str] = set()

    with tempfile.TemporaryDirectory() as folder, request_stop_on_signal(stop), _ending(running):
        while True:
            while free and not stop and (job := next((each for each in jobs if _may_start(each, statuses)), None)):
                jobs.remove(job)
                config, slot, file = _from_nearest(job), free.pop(0), Path(folder, f"{len(jobs)}.json")
                file.write_text(json.dumps(config.plain()), encoding="utf-8")
                output = config.run_path / "train.log" if side_by_side else None
                log.info("Job %d of %d: %s", total - len(jobs), total, output or config.run_path)
                process = context.Process(target=_job, args=(file, dict(os.environ) | slot, output))
                process.start()
                running[process] = config.run_path, slot
            if not running:
                return statuses
            if stop:  # also reaches a job that was starting when the signal came
                for process in running:
                    process.terminate()
            multiprocessing.connection.wait([process.sentinel for process in running], timeout=1)
            for process in [process for process in running if not process.is_alive()]:
                path, slot = running.pop(process)
                free.append(slot)
                statuses[path] = EXIT_STATUS["stopped"] if stop and process.exitcode else process.exitcode


def _may_start(job: Chain, statuses: dict[Path, int]) -> bool:
    """Whether the job before, if any, has taken the shared steps or never will."""
    if len(job) == 1:
        return True
    before, run = job[-2], Run(job[-2].run_path)
    if run.stable.checkpoints() or run.finished_with(before):
        return True
    return statuses.get(before.run_path, 0) not in (0, EXIT_STATUS["stopped"])


def _from_nearest(job: Chain) -> Config:
    *earlier, config = job
    runs = [(Run(each.run_path), each) for each in earlier]
    parents = [each.run_dir for run, each in runs if run.stable.checkpoints() and not run.changes(each)]
    return replace(config, branch_from=parents[-1]) if parents else config


@contextmanager
def _ending(running: dict[Any, Any]) -> Iterator[None]:
    """However the block is left, its jobs first save and end."""
    try:
        yield
    finally:
        for process in running:
            process.terminate()
            process.join()


def _job(settings: Path, environment: dict[str, str], output: Path | None) -> None:
    """Become `python -m vintagelm train --job FILE`, which Lightning repeats for each further rank."""
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGUSR2, lambda *_: signal.raise_signal(signal.SIGTERM))  # submitit's warning of a time limit
    if "torch" in sys.modules and "OMP_NUM_THREADS" in environment:
        sys.modules["torch"].set_num_threads(int(environment["OMP_NUM_THREADS"]))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
    sys.argv = ["vintagelm", "train", "--job", str(settings)]
    runpy.run_module("vintagelm", run_name="__main__", alter_sys=True)
