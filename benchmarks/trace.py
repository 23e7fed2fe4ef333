"""Times `vintagelm trace` on a synthetic corpus, as if vintage340m had trained on it for two epochs.

    python benchmarks/trace.py FOLDER --tokens 1e9

Tokens are drawn at random from Python's documentation, so common words are as common as in English. One passage is
planted. The shards take two bytes a token in FOLDER, and are made once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.analysis.dynamics import OPENINGS
from vintagelm.cli._settings import read_settings
from vintagelm.files import read_json, write_json
from vintagelm.prepare import prepare
from vintagelm.tokens.shards import INDEX, MANIFEST, TOKENIZER, VERSION, Shard, Shards
from vintagelm.tokens.writer import INDEX_SCHEMA
from vintagelm.training.job import Job

SHARD, DOCUMENT = 25_000_000, 100_000
PLANTED = f"{OPENINGS[0]} the necessaries of life."
QUERIES = {
    "a step": ["--step", "100"],
    "a phrase with a rare first word": ["--phrase", "universally acknowledged"],
    "a phrase with a common first word": ["--phrase", "the necessaries of life"],
    "a sample": ["--sample", " ".join(OPENINGS)],
}


def build(folder, tokens):
    overrides = ["data=pydoc", "model=vintage340m", "train.epochs=2", "train.batch_size=120"]
    config = read_settings([*overrides, f"run_dir={folder / 'run'}", f"data_dir={folder / 'real'}"])[0].config
    real, target = prepare(config.data, config.tokenizer, config.data_path), folder / "shards"
    target.mkdir(exist_ok=True)
    shutil.copy(real.folder / TOKENIZER, target)
    [stream] = real.streams("train")
    pool, planted = stream.read(0, len(stream)).astype(real.dtype), real.codec.encode(PLANTED)
    pool, draw, shards = pool[pool != real.codec.end_id], np.random.default_rng(0), []
    for number in range(max(1, tokens // SHARD)):
        shard = pool.take(draw.integers(len(pool), size=SHARD, dtype=np.uint32))
        shard[DOCUMENT - 1 :: DOCUMENT] = real.codec.end_id
        if number == 0:
            shard[1000 : 1000 + len(planted)] = planted
        shard.tofile(target / f"{number}.bin")
        sizes = {"documents": SHARD // DOCUMENT, "tokens": SHARD, "text_bytes": 4 * SHARD}
        shards.append(asdict(Shard(file=f"{number}.bin", split="train", source="own", digest=str(number), **sizes)))
    starts = range(0, len(shards) * SHARD, DOCUMENT)
    rows = [{"id": f"own/{at}", "source": "own", "split": "train", "start": at, "tokens": DOCUMENT} for at in starts]
    pq.write_table(pa.Table.from_pylist(rows, INDEX_SCHEMA), target / INDEX)
    write_json(target / MANIFEST, read_json(real.folder / MANIFEST, VERSION) | {"shards": shards}, VERSION)

    job = Job(config, Shards(target))
    job.record_data()
    job.run.metrics_path.write_text("".join(json.dumps({"step": step + 1}) + "\n" for step in range(job.steps)))
    job.run.save_config(config)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokens", type=float, default=1e9)
    parser.add_argument("--build", action="store_true", help="make the shards and stop")
    given = parser.parse_args()
    if given.build:
        return build(given.folder, int(given.tokens))
    if not (given.folder / "run" / "config.yaml").exists():  # in a process of its own: children inherit peak memory
        subprocess.run([sys.executable, *sys.argv, "--build"], check=True)
    for name, query in QUERIES.items():
        command = [sys.executable, "-m", "vintagelm", "trace", given.folder / "run", *query, "--json"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            results = sum(1 for _ in process.stdout)
            _, status, usage = os.wait4(process.pid, 0)
        assert results and not status, f"{name} found nothing"
        print(f"{name}: {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB, results: {results}")


if __name__ == "__main__":
    main()
