"""How much sooner than the Hugging Face Trainer, with AdamW at its best rate, the defaults reach its validation loss.

python benchmarks/time_to_loss.py experiment=books data.path=~/books model=250k --steps 2400
"""

import argparse
import math

from contenders import Measurement, job_for, measure

SHARES = (1 / 6, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)  # of the baseline's steps, each a whole run with its own decay
COSTS = {
    "fewer tokens": len,
    "less time": lambda step_ends: step_ends[-1],
    "less time after the start": lambda step_ends: step_ends[-1] - step_ends[0],
}
QUIET = [
    "validation.every=null",
    "snapshots.every=null",
    "snapshots.early=false",
    "sample_prompt=",
    "trainer.devices=1",
]


def run(name: str, overrides: list[str], *own: str) -> Measurement:
    result = measure(name, [*QUIET, *overrides, *own])
    seconds = f"{result.step_ends[-1]:.0f} s, {result.step_ends[0]:.0f} of them to start"
    print(f"{name} {' '.join(own)}: loss {result.val_loss:.4f} in {seconds}", flush=True)
    return result


def best_baseline(overrides: list[str], steps: int, first_rate: float, search: bool) -> Measurement:
    """A search doubles and halves the rate until the best has a worse one on each side."""
    results: dict[float, Measurement] = {}
    best, factors = first_rate, (1, 2, 0.5) if search else (1,)
    while untried := [best * factor for factor in factors if best * factor not in results]:
        settings = f"train.steps={steps}", f"optim.lr={untried[0]}", f"optim.warmup_steps={max(20, steps // 20)}"
        results[untried[0]] = run("reference", [*overrides, "optim=adamw"], *settings)
        best = min(results, key=lambda rate: results[rate].val_loss or math.inf)
    return results[best]


def runs_around(loss: float, overrides: list[str], steps: int) -> tuple[Measurement | None, Measurement]:
    """The longest run that misses `loss`, if any does, and the shortest that reaches it."""
    worse, better, index = None, None, SHARES.index(1 / 2)
    while not (worse and better) and 0 <= index < len(SHARES):
        result = run("vintagelm", overrides, f"train.steps={round(SHARES[index] * steps)}")
        if result.val_loss <= loss:
            better, index = result, index - 1
        else:
            worse, index = result, index + 1
    if not better:
        raise SystemExit("vintagelm did not reach the baseline's loss in as many steps.")
    return worse, better


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, required=True, help="the baseline's length")
    parser.add_argument("--rate", type=float, default=0.004, help="where the search for the baseline's rate starts")
    parser.add_argument("--no-search", action="store_true", help="--rate is known to be the best")
    given, overrides = parser.parse_known_args()
    job = job_for(overrides)
    print(f"{given.steps * job.config.train.step_tokens / job.model.parameters:.1f} tokens a parameter")
    baseline = best_baseline(overrides, given.steps, given.rate, search=not given.no_search)

    worse, better = runs_around(baseline.val_loss, overrides, given.steps)

    # Between the two, loss is about linear in the logarithm of length.
    shrink = (baseline.val_loss - better.val_loss) / (worse.val_loss - better.val_loss) if worse else 0.0
    for name, cost in COSTS.items():
        needed = cost(better.step_ends) ** (1 - shrink) * cost((worse or better).step_ends) ** shrink
        print(f"{'at least ' * (not worse)}{cost(baseline.step_ends) / needed:.2f}x {name}")


if __name__ == "__main__":
    main()
