"""Raw archives to shards: beside datatrove, and at ten times the size.

    python benchmarks/corpus_speed.py RAW WORK peer
    python benchmarks/corpus_speed.py RAW WORK enlarge
    python benchmarks/corpus_speed.py RAW WORK scale

RAW is a small download folder with gutenberg, blbooks and oldbailey. Speeds count the unpacked bytes of its files.
"""

import argparse
import csv
import gzip
import io
import json
import random
import re
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from operator import itemgetter
from pathlib import Path

import loky
import psutil

from vintagelm.corpus.archives import unpacked
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.inputs import find_inputs
from vintagelm.corpus.sources.gutenberg import read_catalog

SOURCES = ("gutenberg", "blbooks", "oldbailey")
CORES = loky.cpu_count()


def members(raw: Path, source: str) -> Iterator[tuple[str, bytes]]:
    for path in sorted((raw / source).iterdir()):
        if path.suffix != ".csv":
            with unpacked(path, r"\.(txt|jsonl|xml)") as found:
                yield from ((Path(name).name, stream.read()) for name, stream in found)


def measure(label: str, command: list[str], megabytes: float) -> float:
    """Run a command, and print its speed and the peak memory of all its processes together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    assert process.returncode == 0, f"failed: {' '.join(command)}"
    print(
        f"{label:44}{megabytes:6.0f} MB {seconds:6.1f} s {megabytes / seconds:5.1f} MB/s {peak / 1e9:5.2f} GB",
        flush=True,
    )
    return seconds


def size(raw: Path) -> float:
    return sum(len(data) for source in SOURCES for _, data in members(raw, source)) / 1e6


def prepare(label: str, raw: Path, out: Path, *settings: str) -> float:
    shutil.rmtree(out, ignore_errors=True)
    command = [
        sys.executable,
        "-m",
        "vintagelm",
        "prepare",
        "experiment=vintage340m",
        f"data.raw={raw}",
        f"data_dir={out}",
    ]
    return measure(label, [*command, f"data.sources=[{','.join(SOURCES)}]", *settings], size(raw))


def peer(raw: Path, work: Path) -> None:
    """Both get one fitted tokenizer. datatrove cannot read the archives, so it gets their text as JSON Lines."""
    prepare("vintagelm, fitting a tokenizer too", raw, work / "fitted")
    shutil.copy(next(work.glob("fitted/*/*/tokenizer.json")), work / "tokenizer.json")
    shutil.rmtree(work / "peer", ignore_errors=True)
    (work / "peer/input").mkdir(parents=True)
    config, lines = CorpusConfig(raw=str(raw), sources=SOURCES), []
    for source, files in find_inputs(config, work).items():
        reader = import_module(f"vintagelm.corpus.sources.{source}")
        documents = (each for record in reader.read(files, config) for each in reader.parse(record, config))
        lines += [json.dumps({"id": each.name, "text": each.text}) + "\n" for each in documents]
    for task in range(CORES):
        (work / f"peer/input/{task}.jsonl").write_text("".join(sorted(lines, key=len)[task::CORES]))
    ours = prepare("vintagelm", raw, work / "ours", f"tokenizer.path={work / 'tokenizer.json'}")
    theirs = measure("datatrove", [sys.executable, __file__, str(raw), str(work), "datatrove"], size(raw))
    tokens = [sum(file.stat().st_size for file in work.rglob(glob)) // 2 for glob in ("ours/*/*/*.bin", "*.ds")]
    print(f"{theirs / ours:.1f}x on {CORES} cores; tokens written: {tokens[0]:,} and {tokens[1]:,}")


def datatrove(raw: Path, work: Path) -> None:
    """Gopher's filter, MinHash and tokenizing. Words are split at spaces, which is faster than its default, spaCy."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.filters import GopherQualityFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer
    from datatrove.pipeline.writers import JsonlWriter
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Spaces(WordTokenizer):
        word_tokenize = sent_tokenize = span_tokenize = staticmethod(str.split)

    def at(name: str) -> str:
        return str(work / "peer" / name)

    quality = GopherQualityFilter(max_doc_words=None, language=Spaces())  # its limit would drop most books
    signatures = minhash.MinhashDedupSignature(at("signatures"), language=Spaces())
    tokenize = DocumentTokenizer(
        at("tokens"), str(work / "tokenizer.json"), eos_token="<|endoftext|>", shuffle_documents=False
    )
    stages = [
        ([JsonlReader(at("input")), quality, JsonlWriter(at("kept"), compression=None), signatures], CORES, CORES),
        ([minhash.MinhashDedupBuckets(at("signatures"), at("buckets"))], minhash.MinhashConfig().num_buckets, 1),
        ([minhash.MinhashDedupCluster(at("buckets"), at("remove"))], 1, 1),
        ([JsonlReader(at("kept")), minhash.MinhashDedupFilter(at("remove")), tokenize], CORES, CORES),
    ]
    for number, (pipeline, tasks, workers) in enumerate(stages):
        LocalPipelineExecutor(pipeline, tasks, workers, logging_dir=at(f"logs/{number}"), start_method="fork").run()


def enlarge(raw: Path, work: Path) -> None:
    """Ten copies of every work, with runs of words reordered so that the copies are not duplicates."""

    @cache
    def order(copy: int, count: int) -> itemgetter:
        return itemgetter(*random.Random(f"{copy} {count}").sample(range(count), count))

    def reorder(copy: int, run: re.Match[bytes]) -> bytes:
        words = run[0].split()
        return b" " + b" ".join(order(copy, len(words))(words))

    def copies(source: str) -> Iterator[tuple[int, str, bytes]]:
        for name, data in members(raw, source):
            for copy in range(10):
                yield copy, name, re.sub(rb"(?: [a-z]+\b(?![=:])){3,}", partial(reorder, copy), data) if copy else data

    def add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        tar.addfile(info, io.BytesIO(data))

    large = work / "large"
    for source in SOURCES:
        (large / source).mkdir(parents=True, exist_ok=True)
    catalog = read_catalog(raw / "gutenberg/pg_catalog.csv")
    with (
        (large / "gutenberg/pg_catalog.csv").open("w", encoding="utf-8", newline="") as file,
        zipfile.ZipFile(large / "gutenberg/txt-files.tar.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("txt-files.tar", "w") as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        rows = csv.DictWriter(file, list(next(iter(catalog.values()))))
        rows.writeheader()
        for copy, name, data in copies("gutenberg"):
            number = name[2:-4]
            rows.writerow(catalog[number] | {"text#": f"{number}{copy}"})
            add(tar, f"cache/epub/{number}{copy}/pg{number}{copy}.txt", data)
    with tarfile.open(large / "blbooks/all.tar.gz", "w:gz", compresslevel=1) as tar:
        for copy, name, data in copies("blbooks"):
            add(tar, f"all/{copy}{name}.gz", gzip.compress(data, 1))
    for copy, name, data in copies("oldbailey"):
        (large / "oldbailey" / f"{name[:7]}{copy}.xml").write_bytes(data)


def scale(raw: Path, work: Path) -> None:
    tokenizer = f"tokenizer.path={work / 'tokenizer.json'}"
    prepare("vintagelm, the sample", raw, work / "ours", tokenizer)
    prepare("vintagelm, ten times the sample", work / "large", work / "ours", tokenizer)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (peer, datatrove, enlarge, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raw", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("step", choices=steps)
    given = parser.parse_args()
    steps[given.step](given.raw.absolute(), given.work.absolute())
