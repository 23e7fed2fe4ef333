"""Tokens a second against other trainers, side by side on whatever device is here.

python benchmarks/throughput.py [OVERRIDES] [--shapes 5m] [--against reference] [--repeats 3]
"""

import argparse
import sys
import time
from collections.abc import Iterable
from itertools import pairwise
from operator import truediv
from statistics import median

import torch
from contenders import CONTENDERS, WITH_ALLOCATOR, Measurement, job_for, measure_in_turns
from scipy.stats import binom

from vintagelm.training import hardware

# Overrides, and the steps to time. Every contender trains the same Llama.
SHAPES = {
    "1m": ("model=1m train.batch_size=16", 60),
    "5m": ("model=5m train.batch_size=16", 14),
    "wide": ("model=50m model.layers=2 model.kv_heads=2 train.batch_size=4", 6),
    "tall": ("model=20m model.layers=16 model.width=320 model.heads=5 train.batch_size=8", 4),
    "50m": ("model=50m train.batch_size=32", 20),
    "125m": ("model=125m train.batch_size=64", 8),
    "vintage340m": ("model=vintage340m train.batch_size=120", 3),
}
WARM_UP_STEPS = 2
PEERS = ["reference", "trainer", "trainer-compiled", "litgpt"]
AT_ONCE = 3  # peers in memory beside vintagelm: up to 9 GB in all

Pair = tuple[Measurement, Measurement]  # a contender's run, and vintagelm's beside it


def matmul_flops(dtype: torch.dtype, device: torch.device) -> float:
    """The best rate of one large product."""
    size = 1536 if device.type == "cpu" else 8192
    left, right = torch.randn(2, size, size, dtype=dtype, device=device)
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        (left @ right)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def step_seconds(runs: Iterable[Measurement]) -> list[float]:
    return [later - earlier for run in runs for earlier, later in pairwise(run.step_ends[WARM_UP_STEPS - 1 :])]


def median_with_interval(values: Iterable[float]) -> tuple[float, float, float]:
    """Between the ranks that hold the true median 95 times in 100. Under six values, that is their whole range."""
    ordered = sorted(values)
    rank = max(1, int(binom.ppf(0.025, len(ordered), 0.5)))
    return ordered[rank - 1], median(ordered), ordered[-rank]


def race(peers: list[str], overrides: list[str], repeats: int, together: bool) -> dict[str, list[Pair]]:
    groups = [[name] for name in ("vintagelm", *peers)]
    if together and peers:
        groups = [["vintagelm", *peers[first : first + AT_ONCE]] for first in range(0, len(peers), AT_ONCE)]
    results: dict[str, list[Pair]] = {}
    for group in groups * repeats:
        runs = measure_in_turns(group, overrides)
        if "vintagelm" in group:
            ours = runs.get("vintagelm") or sys.exit(1)
        for name, run in runs.items():
            results.setdefault(name, []).append((run, ours))
    return results


def compare(shape: str, peers: list[str], repeats: int, more: list[str]) -> None:
    settings, steps = SHAPES[shape]
    vocabulary = job_for([*settings.split(), "data=pydoc"]).config.model.vocab_size
    overrides = [
        *f"{settings} train.steps={WARM_UP_STEPS + steps} model.qk_norm=false compile=true trainer.devices=1".split(),
        *f"data=pydoc tokenizer.path={padded_tokenizer(vocabulary)} validation.tokens=1 snapshots.early=false".split(),
        "sample_prompt=",
        *more,
    ]
    job, device = job_for(overrides), hardware.best_device()
    dtype = hardware.compute_dtype(job.config.precision, device)
    rate, train = matmul_flops(dtype, device), job.config.train
    print(f"\n{shape}: {job.model.parameters:,} parameters, {train.batch_size} x {train.context} tokens a step")
    hardware_name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"{hardware_name}, {dtype}, {rate / 1e9:,.0f} GFLOPS in a large product", flush=True)

    results = race(peers, overrides, repeats, together=device.type == "cpu")  # a GPU has memory for only one

    print(f"{'':28}{'tokens/s':>9}{'of matmul':>11}{'warm-up s':>11}{'peak MB':>9}  vintagelm's ratio (interval)")
    for name, pairs in results.items():
        runs, ours = zip(*pairs, strict=True)
        speed = train.step_tokens / median(step_seconds(runs))
        low, middle, high = median_with_interval(map(truediv, step_seconds(runs), step_seconds(ours)))
        print(
            f"{name:28}{speed:9,.0f}{speed * job.model.flops_per_token(train.context) / rate:11.0%}"
            f"{runs[0].step_ends[WARM_UP_STEPS - 1]:11.0f}{min(run.peak_bytes for run in runs) / 1e6:9,.0f}"
            f"  {middle:.2f} ({low:.2f} to {high:.2f})",
            flush=True,
        )


def padded_tokenizer(size: int) -> str:
    """The built-in text is too short to fill a large vocabulary, and the head must have its full size."""
    job = job_for(["data=pydoc", f"model.vocab_size={size}"])
    tokenizer, path = job.shards.codec.tokenizer, job.config.data_path / f"padded-{size}.json"
    tokenizer.add_special_tokens([f"<|unused {index}|>" for index in range(size - job.shards.vocab_size)])
    tokenizer.save(str(path))
    return str(path)


def main() -> None:
    on_cpu = hardware.best_device().type == "cpu"
    peers = [*PEERS, *(name + WITH_ALLOCATOR for name in PEERS if on_cpu), "bare-loop"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES)[:4] if on_cpu else ["vintage340m"])
    parser.add_argument("--against", nargs="*", choices=sorted({*peers, *CONTENDERS}), default=peers)
    parser.add_argument("--repeats", type=int, default=1)
    given, overrides = parser.parse_known_args()
    for shape in given.shapes:
        compare(shape, given.against, given.repeats, overrides)


if __name__ == "__main__":
    main()
