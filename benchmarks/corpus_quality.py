"""What cleaning keeps and removes, and what it is worth to a small model.

    python benchmarks/corpus_quality.py RAW WORK text
    python benchmarks/corpus_quality.py RAW WORK train [OVERRIDE ...]

RAW is a small download folder with gutenberg (holding the books named below), blbooks and oldbailey.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.corpus.assemble import DOCUMENTS
from vintagelm.corpus.build import build_corpus
from vintagelm.corpus.config import CorpusConfig
from vintagelm.tokens.tokenizer import TokenizerConfig, make_codec
from vintagelm.tokens.writer import write_shards

# The first and last words of each body.
BODIES = {
    "gutenberg/1400": ("My father’s family name", "parting from her"),
    "gutenberg/2542": ("A room furnished comfortably", "is heard from below"),
    "gutenberg/779": ("Not marching now", "terminat auctor opus"),
    "gutenberg/1322": ("One's-self I sing", "and hail! my Fancy"),
    "gutenberg/21700": ("I want a hero", "Fitz-Fulke!"),
}
HELD_OUT = ("gutenberg/768", "gutenberg/205", "gutenberg/120", "gutenberg/3261")  # no other edition is in RAW
BOILERPLATE = re.compile(
    r"(?i)project\s+gutenberg|\be-?(?:text|book)\b|https?:|www\.|transcriber['’]s|\[illustration|proofread"
)


def works(raw: Path, work: Path, folder: str = "documents", **settings: Any) -> dict[str, str]:
    config = CorpusConfig(raw=str(raw), sources=("gutenberg", "blbooks", "oldbailey"), **settings)
    found: dict[str, str] = {}
    for row in pq.read_table(build_corpus(config, work) / folder).to_pylist():
        name = row["id"].partition("#")[0]
        found[name] = found.get(name, "") + row["text"]
    return found


def words(text: str, first: str, last: str) -> Counter[str]:
    """The words of a body, without the captions of its pictures."""
    text = " ".join(re.sub(r"\[Illustration[^\]]*\]", "", text).split())
    return Counter(re.findall(r"[^\W\d_]+", text[text.index(first) : text.rindex(last)]))


def text(raw: Path, work: Path, _: list[str]) -> None:
    before, after = works(raw, work), works(raw, work, clean=True)
    for name, ends in BODIES.items():
        body = words(before[name], *ends)
        print(f"{name}: {(body & words(after[name], *ends)).total() / body.total():.2%} of the body's words kept")
    for label, found in (("before", before), ("after", after)):
        books = [book for name, book in found.items() if name.startswith("gutenberg")]
        print(f"boilerplate {label}: {sum(len(BOILERPLATE.findall(book)) for book in books)} in {len(books)} books")
    for cutoff, rule in [(None, "evidence"), (1930, "born_before_1875"), (1930, "evidence"), (1900, "evidence")]:
        found = works(raw, work, clean=True, cutoff=cutoff, cutoff_rule=rule)
        sizes = [len(book) for name, book in found.items() if name.startswith("gutenberg")]
        print(f"cutoff {cutoff} by {rule}: {len(sizes)} Gutenberg books, {sum(sizes):,} characters")
    draw = random.Random(0)
    for source in ("gutenberg", "blbooks", "oldbailey"):
        name = draw.choice([name for name in after if name.startswith(source)])
        while True:
            start = draw.randrange(len(after[name]))
            if (place := before[name].find(after[name][start : start + 30])) >= 0:
                break
        print(
            f"\n--- {name} before\n{before[name][place : place + 1500]}\n--- after\n{after[name][start : start + 1500]}"
        )


def train(raw: Path, work: Path, overrides: list[str]) -> None:
    """One tokenizer, fitted on both kinds of text; the same steps; the same clean books for validation."""
    corpora = {"cleaned": works(raw, work, clean=True), "uncleaned": works(raw, work)}
    for kind, found in corpora.items():
        rows = [{"id": name, "split": "train", "text": found[name]} for name in found if name not in HELD_OUT]
        rows += [{"id": name, "split": "validation", "text": corpora["cleaned"][name]} for name in HELD_OUT]
        table = pa.Table.from_pylist([row | {"source": "all", "title": ""} for row in rows], DOCUMENTS)
        pq.write_table(table, work / f"{kind}.parquet")
    sample = TokenizerConfig(vocab_size=4096, sample_characters=20_000_000)
    codec = make_codec(sample, [work / f"{kind}.parquet" for kind in corpora])
    for kind in corpora:
        (work / kind).mkdir(exist_ok=True)
        codec.tokenizer.save(str(work / kind / "tokenizer.json"))
        write_shards([work / f"{kind}.parquet"], codec, work / kind)
        run = work / "runs" / "-".join([kind, *re.findall(r"\w+", " ".join(overrides))])
        settings = ["model=1m", "train.steps=300", "validation.tokens=262144", "compile=false", *overrides]
        command = [sys.executable, "-m", "vintagelm", "train", "experiment=books", "data=pydoc", *settings]
        subprocess.run(
            [*command, f"data.prepared={work / kind}", f"run_dir={run}"], check=True, stdout=subprocess.DEVNULL
        )
        summary = json.loads((run / "summary.json").read_text())
        print(f"{kind}: {summary['val_bpb']:.4f} bits per byte after {summary['tokens']:,} tokens", flush=True)


if __name__ == "__main__":
    steps = {"text": text, "train": train}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raw", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("step", choices=steps)
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_args()
    steps[given.step](given.raw, given.work, given.overrides)
