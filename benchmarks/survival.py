"""Does a run survive? Random kills, real faults, false alarms, and what the safety costs.

python benchmarks/survival.py kills|faults|healthy|cost [overrides, such as data.path=~/books]
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))  # the faults are the tests' own

from faults import callback, data
from runs import Lab, identical, kinds, output, wait_until
from vintagelm.training.recovery import Rollbacks
from vintagelm.training.train import train

KILLS_A_RUN = 5
MODEL = ("model.width=64", "model.mlp_width=192", "model.context=64", "model.vocab_size=1024", "optim.warmup_steps=20")
SPARSE = ("checkpoint.every=50", "snapshots.every=null", "snapshots.early=false", "validation.every=100")


def kills(lab: Lab, given: argparse.Namespace, more: list[str]) -> None:
    """A checkpoint at every step, so that many kills land inside a save. The victim is any one rank, or all."""
    import psutil

    draw = random.Random(0)
    settings = ["model.dropout=0.1", "train.micro_batch_size=2", "train.steps=60", "checkpoint.every=1", *more]
    settings.append(f"trainer.devices={given.ranks}")
    lab.command(*settings, name="unbroken")
    same = done = runs = in_saves = 0
    while done < given.kills:
        runs += 1
        run = lab.run(f"run-{runs}")
        for step in sorted(draw.sample(range(1, 56), KILLS_A_RUN))[: given.kills - done]:
            process, before = lab.start(*settings, name=run.path.name), len(run.events())
            resumed = run.metrics_path.exists()
            wait_until(lambda: not resumed or len(run.events()) > before or process.poll() is not None)  # noqa: B023
            wait_until(lambda: len(run.metrics()) >= step or process.poll() is not None)  # noqa: B023
            time.sleep(draw.random() * 0.03)
            if process.poll() is not None:
                assert process.returncode == 0, output(process)
                break
            ranks = [process.pid, *(child.pid for child in psutil.Process(process.pid).children())]
            os.kill(draw.choice([*ranks, -process.pid]), signal.SIGKILL)
            process.wait(120)
            done += 1
            in_saves += any(run.path.glob("*/.step-*.partial"))
        lab.command(*settings, name=run.path.name)
        same += identical(run, lab.run("unbroken"))
        print(f"{done} kills, {in_saves} inside a save: {same} of {runs} runs ended identical", flush=True)


def faults(lab: Lab, _: argparse.Namespace, more: list[str]) -> None:
    base = [*MODEL, *SPARSE, "train.batch_size=16", "train.steps=400", "validation.tokens=16384", *more]
    cases = {
        "healthy": [],
        "rate x 100": ["optim.lr=2"],
        "rate x 1000": ["optim.lr=20"],
        "poisoned 150-219": [data("Poisoned", first=150, last=219)],
        "NaN on rank 1 at 200-204": ["trainer.devices=2", callback("NaNGradient", first=200, last=204, rank=1)],
        "unshifted targets": [data("Unshifted")],
        "tiny corpus": ["data=text", f"data.path={tiny_corpus(lab)}", "validation.every=25"],
    }
    for index, (name, fault) in enumerate(cases.items()):
        lab.start(*base, *fault, name=str(index)).wait()
        run = lab.run(str(index))
        found = ", ".join(f"{event['kind']} at {event['step']}" for event in run.events() if event["kind"] != "resume")
        summary = run.summary()
        print(f"{name}: {summary['status']}, validation loss {summary['val_loss']}; {found or 'nothing'}", flush=True)


def tiny_corpus(lab: Lab) -> Path:
    from pydoc_data.topics import topics

    path = lab.folder / "tiny.txt"
    path.write_text(topics["specialnames"][:40_000], encoding="utf-8")
    return path


def healthy(lab: Lab, _: argparse.Namespace, more: list[str]) -> None:
    findings: Counter[str] = Counter()
    rollbacks = 0
    for seed in range(20):
        width, batch = (32, 64, 96, 128)[seed % 4], (1, 2, 4, 8, 16)[seed % 5]
        optim = ["optim=adamw", "optim.lr=0.003"] if seed % 3 == 2 else []
        shape = [f"model.width={width}", f"model.mlp_width={3 * width}", f"train.batch_size={batch}", f"seed={seed}"]
        run = lab.train(*MODEL, *SPARSE, *shape, *optim, "train.steps=400", *more, name=str(seed))
        findings.update(kinds(run))
        rollbacks += len(Rollbacks.of(run).entries)
    print(f"20 healthy runs of 400 steps: {rollbacks} rollbacks; findings: {dict(findings) or 'none'}")


def cost(lab: Lab, _: argparse.Namespace, more: list[str]) -> None:
    """Time inside the guard and the checkpoint callback, and the writer's own, with the default intervals."""
    from vintagelm.callbacks.checkpoints import Checkpoints
    from vintagelm.callbacks.guard import Guard
    from vintagelm.cli._settings import read_settings
    from vintagelm.training import checkpoints

    seconds: Counter[str] = Counter()

    def clock(owner: object, method: str, label: str) -> None:
        original = getattr(owner, method)

        def timed(*arguments: object, **named: object) -> None:
            start = time.perf_counter()
            original(*arguments, **named)
            seconds[label] += time.perf_counter() - start

        setattr(owner, method, timed)

    clock(Guard, "on_step_end", "guard")
    clock(Checkpoints, "on_step_end", "checkpoint pauses")
    clock(checkpoints, "save", "checkpoint writing, in the background")
    train(read_settings(["experiment=quickstart", f"run_dir={lab.run().path}", *more])[0].config)
    total = lab.run().summary()["train_seconds"]
    print(f"Of {total:.0f} s: " + ", ".join(f"{label} {each / total:.2%}" for label, each in seconds.items()))


def main() -> None:
    parts = {each.__name__: each for each in (kills, faults, healthy, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--ranks", type=int, default=1)
    given, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder), Path("data").resolve()) as lab:
        parts[given.part](lab, given, overrides)


if __name__ == "__main__":
    main()
