"""Training a tiny model in tests, in this process or as a real command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from vintagelm.cli._settings import read_settings
from vintagelm.model.config import ModelConfig
from vintagelm.prepare import prepare
from vintagelm.training.job import Job
from vintagelm.training.run import Run
from vintagelm.training.train import train

ROOT = Path(__file__).parent.parent
TINY = [
    "data=pydoc",
    "model=250k",
    "model.width=32",
    "model.mlp_width=64",
    "model.context=32",
    "model.vocab_size=384",
    "train.batch_size=6",
    "optim.warmup_steps=5",
    "validation.every=10",
    "validation.tokens=1000",
    "checkpoint.every=7",
    "snapshots.every=10",
    "callbacks.dynamics.sample_tokens=2",
    "trainer.accelerator=cpu",
    "precision=fp32",
    "sample_prompt=''",
]
SMALL = ModelConfig(layers=2, width=64, heads=4, kv_heads=2, mlp_width=96, context=32, vocab_size=100, zero_init=False)
ENDLESS = ("train.steps=100000", "compile=false")  # for a run that the test ends
TIMING = ("tokens_per_s", "utilisation")
# So that a run can name the callbacks in faults.py.
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))}


class Lab:
    """Later overrides win over earlier ones and over TINY. A run is 30 steps unless it is given a length."""

    def __init__(self, folder, data_dir):
        self.folder, self.data_dir, self.processes = folder, data_dir, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def run(self, name="run"):
        return Run(self.folder / name)

    def arguments(self, *overrides, name="run"):
        has_length = any(each.startswith(("train.steps=", "train.tokens=", "train.epochs=")) for each in overrides)
        own = [f"run_dir={self.folder / name}", f"data_dir={self.data_dir}", *["train.steps=30"] * (not has_length)]
        return list({each.partition("=")[0]: each for each in [*TINY, *own, *overrides]}.values())

    def config(self, *overrides, name="run"):
        return read_settings(self.arguments(*overrides, name=name))[0].config

    def job(self, *overrides, name="run"):
        config = self.config(*overrides, name=name)
        return Job(config, prepare(config.data, config.tokenizer, config.data_path))

    def train(self, *overrides, name="run", expect="finished"):
        assert train(self.config(*overrides, name=name)) == expect
        return self.run(name)

    def start(self, *overrides, name="run", launcher=(sys.executable,), environment=None, **options):
        """`python train.py` in a process group of its own. `output(process)` gives what it printed."""
        log = self.folder / f"process-{len(self.processes)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*launcher, ROOT / "train.py", *self.arguments(*overrides, name=name)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=self.folder,
                env=os.environ | ENVIRONMENT | (environment or {}),
                start_new_session=True,
                **options,
            )
        process.log = log
        self.processes.append(process)
        return process

    def command(self, *overrides, name="run", expect=0, **options):
        process = self.start(*overrides, name=name, **options)
        assert process.wait(300) == expect, output(process)
        return output(process)


def output(process):
    return process.log.read_text()


def vintagelm(*arguments, **options):
    command = [sys.executable, "-m", "vintagelm", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300, **options)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def curve(run):
    """The metrics, without those that depend on the clock."""
    return [{key: value for key, value in row.items() if key not in TIMING} for row in run.metrics()]


def distance(ours, expected):
    return ((ours - expected).norm() / expected.norm()).item()


def final_weights(run):
    import torch

    return torch.load(run.checkpoints()[max(run.checkpoints())], weights_only=True)["weights"]


def identical(run, other):
    """The same curve, fp32 weights and snapshots, bit for bit."""

    def snapshots(each):
        return {step: (path / "model.safetensors").read_bytes() for step, path in each.snapshots().items()}

    ours, theirs = final_weights(run), final_weights(other)
    same_weights = all(ours[name].equal(theirs[name]) for name in theirs)
    return curve(run) == curve(other) and same_weights and snapshots(run) == snapshots(other)


def kinds(run):
    return [event["kind"] for event in run.events()]
