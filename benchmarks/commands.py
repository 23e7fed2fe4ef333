"""Time every command on a small input, and on one ten times as large.

    python benchmarks/commands.py TEXT WORK [COMMAND...]

TEXT is one UTF-8 file of books, of about 20 MB. WORK is a new folder. To time only some commands, name them; those
from `sample` on need what `prepare` and `train` have left in WORK. `sync` needs rclone.
"""

import argparse
import json
import os
import random
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

DOCUMENT = 50_000  # characters
BRIEF = "optim=adamw train.batch_size=1 validation.tokens=256 snapshots.early=false callbacks.dynamics=null"
TINY = "model=250k model.width=32 model.mlp_width=64 model.context=32"
VERDICT = {"grammar_a": 0, "grammar_b": 2, "consistency_a": 1, "consistency_b": 1, "ending_a": True, "ending_b": False}


def measure(arguments: str) -> str:
    """Wall seconds, CPU seconds and peak resident megabytes, of the command and all its children."""
    start, peak = time.perf_counter(), 0
    with Path("commands.log").open("ab") as log:
        process = psutil.Popen([sys.executable, "-m", "vintagelm", *arguments.split()], stdout=log, stderr=log)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    _, status, usage = ended
    assert status == 0, f"`vintagelm {arguments}` failed: see commands.log"
    seconds, peak = time.perf_counter() - start, max(peak, usage.ru_maxrss * 1024)
    return f"{seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {peak / 1e6:,.0f}"


def cases(text: Path, scale: int) -> Iterator[tuple[str, str, str]]:
    """The title, input and arguments of each command. Its input is made only once the ones before it have run."""
    yield "--help", "", "--help"
    yield "doctor", "", "doctor"
    yield "plan", f"{10 * scale} jobs", f"plan -m experiment=vintage340m seed=range({10 * scale})"

    wanted = text.stat().st_size * scale // 10
    with text.open(encoding="utf-8") as source, Path("books.jsonl").open("w") as target:
        # Streamed, since a child's peak memory starts from its parent's.
        while source.buffer.tell() < wanted:
            print(json.dumps({"text": source.read(DOCUMENT)}), file=target)
    size, books = f"{wanted / 1e6:.0f} MB", "data.path=books.jsonl tokenizer.vocab_size=2048"
    yield "prepare", size, f"prepare {books}"

    model = {1: "model=5m", 10: "model=50m model.layers=11"}[scale]  # with this vocabulary, 3.7M and 38.5M
    wide, parameters = f"train {books} {BRIEF} {model} train.steps=1 run_dir=wide", f"{3.8 * scale:.3g}M parameters"
    wide += " model.context=256 sample_prompt="
    yield "train, one step", parameters, wide
    yield "train, resuming", parameters, wide
    yield "train, finished", parameters, wide
    steps = 200 * scale
    long = f"train {books} {BRIEF} {TINY} train.steps={steps} snapshots.every=20 run_dir=long sample_prompt="
    yield "train, a tiny model", f"{steps:,} steps", long

    yield "sample", f"{200 * scale:,} tokens", f"sample long --prompt It --tokens {200 * scale}"
    yield "eval", f"{100 * scale:,} kB", f"eval long --text books.jsonl --bytes {100_000 * scale}"
    shutil.rmtree("judged", ignore_errors=True)
    yield "judge write", f"{40 * scale} pairs", f"judge write long long judged --samples {2 * scale} --tokens 100"
    for packet in Path("judged/packets").glob("*.md"):
        pairs = sorted(set(re.findall(r"\bp[0-9a-f]{6,}\b", packet.read_text("utf-8"))))
        verdicts = [VERDICT | {"pair": pair, "preferred": "AB"[index % 2]} for index, pair in enumerate(pairs)]
        Path("judged/replies", packet.name).write_text(json.dumps(verdicts))
    yield "judge score", f"{40 * scale} pairs", "judge score judged"
    yield "trace --phrase", size, "trace long --phrase London"
    shutil.rmtree("long/dynamics", ignore_errors=True)
    yield "dynamics", f"{10 * scale} snapshots", "dynamics long"
    yield "report", f"{steps:,} steps", "report long"

    draw = random.Random(0)
    runs = [(10 ** draw.uniform(6, 9), 10 ** draw.uniform(8, 11), draw.gauss(1, 0.005)) for _ in range(24 * scale)]
    points = "".join(f"{n:.0f},{d:.0f},{noise * (1.7 + 400 / n**0.34 + 410 / d**0.28)}\n" for n, d, noise in runs)
    Path("points.csv").write_text(f"parameters,tokens,loss\n{points}")
    yield "fit", f"{len(runs)} runs", "fit points.csv"
    shutil.rmtree("exports", ignore_errors=True)
    yield "export", parameters, "export wide"
    yield "export --format gguf", parameters, "export wide --format gguf"
    shutil.rmtree("copy", ignore_errors=True)
    yield "sync", f"{10 * scale} snapshots", "sync long copy"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("TEXT", type=Path)
    parser.add_argument("WORK", type=Path)
    parser.add_argument("COMMAND", nargs="*")
    given = parser.parse_args()
    text, work = given.TEXT.resolve(), given.WORK.resolve()
    rows: dict[str, list[str]] = {}
    for scale in (1, 10):
        (work / str(scale)).mkdir(parents=True, exist_ok=True)
        os.chdir(work / str(scale))
        for title, size, arguments in cases(text, scale):
            if (size or scale == 1) and (not given.COMMAND or arguments.split()[0].lstrip("-") in given.COMMAND):
                if title == "train, resuming":  # as after a kill that followed the last checkpoint
                    Path("wide/summary.json").unlink()
                rows.setdefault(title, []).append(f"{size} | {measure(arguments)}")
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
