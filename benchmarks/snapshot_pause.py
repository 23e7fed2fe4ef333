"""How long training waits for each snapshot and for its dynamics. Takes the overrides of a run that has not begun.

python benchmarks/snapshot_pause.py experiment=quickstart run_dir=runs/pause
"""

import sys
import time
from collections import Counter

from vintagelm.callbacks.dynamics import Dynamics
from vintagelm.callbacks.snapshots import Snapshots
from vintagelm.cli._settings import read_settings
from vintagelm.training.run import Run
from vintagelm.training.train import train

waited = Counter()


def time_calls(callback):
    work = callback.on_step_end

    def timed(self, model):
        started = time.perf_counter()
        work(self, model)
        waited[callback.__name__] += time.perf_counter() - started

    callback.on_step_end = timed


def main():
    config = read_settings(sys.argv[1:])[0].config
    for callback in (Snapshots, Dynamics):
        time_calls(callback)
    train(config)
    run = Run(config.run_path)
    seconds, count = run.summary()["train_seconds"], len(run.snapshots())
    print(f"{count} snapshots in {seconds:.1f} s of training")
    for name, total in waited.items():
        share = total / seconds
        print(f"{name}: {1000 * total / count:.1f} ms each, {share / count:.3%} of the run; {share:.2%} in all")


if __name__ == "__main__":
    main()
