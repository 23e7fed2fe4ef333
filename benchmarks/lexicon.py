"""The lexicon stage: what it keeps, and its speed at two sizes.

    python benchmarks/lexicon.py STORIES.jsonl WORK [COPIES...]

Each size is that many copies of the stories. All of `prepare` is timed, from JSON Lines to shards.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from vintagelm.lexicon.prompts import placeholder_ids
from vintagelm.tokens.shards import Shards

PAPER_STORIES, CORES = 2_732_634, 8


def prepare(stories: Path, data: Path, *settings: str) -> tuple[Shards, float, float]:
    """The shards, seconds and peak megabytes of the command, on one core."""
    command = [sys.executable, "-m", "vintagelm", "prepare", "experiment=constrained", "data.workers=1"]
    command += [f"data.path={stories}", f"data_dir={data}", *settings]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"RAYON_NUM_THREADS": "1"}) as process:
        printed = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "prepare failed"
    return Shards(Path(printed.splitlines()[-1])), time.perf_counter() - start, usage.ru_maxrss / 1024


def totals(shards: Shards) -> dict[str, int]:
    splits = json.loads((shards.folder.parent / "stats.json").read_text())["splits"]
    return {name: splits["train"][name] + splits["validation"][name] for name in splits["train"]}


if __name__ == "__main__":
    source, work = Path(sys.argv[1]), Path(sys.argv[2])
    work.mkdir()
    for count in ("occurrences", "distinct"):
        shards = prepare(source, work / "shares", f"data.lexicon.count={count}")[0]
        (stream,), found = shards.streams("train"), totals(shards)
        share = np.isin(stream.read(0, len(stream)), placeholder_ids(shards.codec)).mean()
        print(f"{count}: {found['kept'] / found['documents']:.1%} of stories kept; {share:.1%} of tokens placeholders")
    for copies in map(int, sys.argv[3:] or (3, 30)):
        stories, data = work / f"{copies}.jsonl", work / f"data-{copies}"
        stories.write_bytes(source.read_bytes() * copies)
        shards, seconds, megabytes = prepare(stories, data, "data.validation_share=0.05")
        found = totals(shards)
        minutes = seconds * PAPER_STORIES / found["documents"] / CORES / 60
        print(
            f"{found['documents']:,} stories: {seconds:.1f} s, {found['words_in'] / seconds:,.0f} words/s, "
            f"{megabytes:,.0f} MB; extrapolated to {PAPER_STORIES:,} on {CORES} cores, {minutes:.1f} minutes"
        )
        shutil.rmtree(data)
