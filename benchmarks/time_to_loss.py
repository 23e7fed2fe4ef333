"""How much sooner than the Hugging Face Trainer, with AdamW at its best rate, the defaults reach its validation loss.

python benchmarks/time_to_loss.py experiment=books data.path=~/books model=250k --steps 2400
"""

import argparse
import math
from itertools import pairwise

from contenders import Measurement, job_for, measure

SHARES = (1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)  # of the baseline's steps, each a whole run with its own decay
QUIET = [
    "validation.every=null",
    "snapshots.every=null",
    "snapshots.early=false",
    "sample_prompt=",
    "trainer.devices=1",
]


def run(name: str, overrides: list[str], *own: str) -> Measurement:
    result = measure(name, [*QUIET, *overrides, *own])
    print(f"{name} {' '.join(own)}: loss {result.val_loss:.4f} in {result.step_ends[-1]:.0f} s", flush=True)
    return result


def best_baseline(overrides: list[str], steps: int, first_rate: float) -> Measurement:
    """Doubles and halves the rate until the best has a worse one on each side."""
    results: dict[float, Measurement] = {}
    best = first_rate
    while untried := [rate for rate in (best, best * 2, best / 2) if rate not in results]:
        settings = f"train.steps={steps}", f"optim.lr={untried[0]}", f"optim.warmup_steps={max(20, steps // 20)}"
        results[untried[0]] = run("reference", [*overrides, "optim=adamw"], *settings)
        best = min(results, key=lambda rate: results[rate].val_loss or math.inf)
    return results[best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, required=True, help="the baseline's length")
    parser.add_argument("--rate", type=float, default=0.004, help="where the search for the baseline's rate starts")
    given, overrides = parser.parse_known_args()
    job = job_for(overrides)
    print(f"{given.steps * job.config.train.step_tokens / job.model.parameters:.1f} tokens a parameter")
    baseline = best_baseline(overrides, given.steps, given.rate)

    ours: list[Measurement] = []
    for share in SHARES:
        ours.append(run("vintagelm", overrides, f"train.steps={round(share * given.steps)}"))
        if ours[-1].val_loss <= baseline.val_loss:
            break
    else:
        raise SystemExit("vintagelm did not reach the baseline's loss in as many steps.")

    steps, seconds = len(ours[-1].step_ends), ours[-1].step_ends[-1]
    for worse, better in list(pairwise(ours))[-1:]:  # between two runs, loss is about linear in log length
        shrink = (baseline.val_loss - better.val_loss) / (worse.val_loss - better.val_loss)
        steps *= (len(worse.step_ends) / steps) ** shrink
        seconds *= (worse.step_ends[-1] / seconds) ** shrink
    bound = "at least " * (len(ours) == 1)
    print(f"{bound}{given.steps / steps:.2f}x fewer tokens, {bound}{baseline.step_ends[-1] / seconds:.2f}x less time")


if __name__ == "__main__":
    main()
