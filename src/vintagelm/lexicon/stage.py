"""The stage: one pass counts words, and a second rewrites the documents and fills the grid of other settings."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vintagelm.corpus.assemble import DOCUMENTS
from vintagelm.corpus.workers import run_all
from vintagelm.errors import require
from vintagelm.files import atomic, fingerprint, read_json, write_json
from vintagelm.lexicon import rewriting
from vintagelm.lexicon.census import Census, choose_lexicon, read_word_list, take_census
from vintagelm.lexicon.config import LEXICON, STATS, LexiconConfig
from vintagelm.lexicon.rewriting import VERSION, Lexicon, Mention
from vintagelm.lexicon.words import WORD, passages, straighten
from vintagelm.progress import progress

log = logging.getLogger(__name__)
RULES = 1  # raise it when the same documents would be rewritten otherwise
GRID_SIZES = (100, 200, 300, 500, 1000, 2000, 5000)
GRID_LIMITS = (0, 2, 4, 8, 16, 32)
COUNTS = ("n_words", "n_oov", "n_unk", "n_unk_distinct", "n_names", "n_dropped")
SCHEMA = pa.schema(
    [
        *DOCUMENTS,
        ("original", pa.string()),
        *((name, pa.int32()) for name in COUNTS),
        ("unk_lemmas", pa.list_(pa.string())),
        ("status", pa.string()),
    ]
)
Row = dict[str, Any]


def constrain(corpus: Path, config: LexiconConfig, workers: int | None) -> Path:
    """Constrain the documents of `corpus`, or find that done. The result is a folder inside it, laid out like it."""
    listed = read_word_list(Path(config.words).expanduser()) if config.words else None
    settings = asdict(config) | {"words": listed}
    folder = corpus / f"lexicon-{fingerprint(VERSION, RULES, version('lemminflect'), settings)}"
    if not (folder / STATS).exists():
        _build(sorted((corpus / "documents").glob("*.parquet")), config, listed, workers, folder)
        log.info("%s", describe(read_json(folder / STATS, VERSION)))
    stats = read_json(folder / STATS, VERSION)
    for split, fix in (("train", "data.lexicon.k"), ("validation", "data.validation_share")):
        require(
            stats["splits"][split]["kept"],
            f"The lexicon leaves nothing of the {split} split. Raise {fix} or data.lexicon.max_placeholders. "
            f"{folder / STATS} has the share kept at other settings.",
        )
    return folder


def _build(
    files: list[Path], config: LexiconConfig, listed: list[str] | None, workers: int | None, folder: Path
) -> None:
    census = Census()
    groups = [(path, group) for path in files for group in range(pq.read_metadata(path).num_row_groups)]
    for part in progress("Counting words", run_all(_count, groups, workers), len(groups)):
        census.add(part)
    k = len(listed) if listed else config.k
    sizes = [k] if listed else sorted({k, *GRID_SIZES})
    widest = choose_lexicon(census, config, sizes[-1], listed)
    lexicon = replace(widest, lemmas=dict(list(widest.lemmas.items())[:k]))
    lexicon.save(folder / LEXICON)

    totals = Counter[Any]()
    jobs = ((path, group, widest, k, sizes, config, folder) for path, group in groups)
    results = progress("Constraining", run_all(_rewrite, jobs, workers), len(groups))
    for path, of_file in groupby(zip(groups, results, strict=True), key=lambda each: each[0][0]):
        tallies, tables = zip(*(result for _, result in of_file), strict=True)
        totals += sum(tallies, Counter())
        _write(pa.concat_tables(tables), folder / "documents", path.stem)
    sized = {"lemmas": len(lexicon.lemmas), "forms": sum(map(len, lexicon.lemmas.values()))}
    write_json(folder / STATS, {"settings": asdict(config), **sized, **_shares(totals, sizes, config)}, VERSION)


def _shares(totals: Counter[Any], sizes: list[int], config: LexiconConfig) -> dict[str, Any]:
    """The totals of each split, and the share that each size of the lexicon and each limit would keep."""
    splits = {
        split: {name: totals[split, name] for name in ("documents", "kept", "words_in", *COUNTS[:-1])}
        for split in ("train", "validation")
    }
    documents = sum(split["documents"] for split in splits.values())

    def share_kept(count: str, size: int, limit: int) -> float:
        return sum(totals[count, size, found] for found in range(limit + 1)) / max(documents, 1)

    limits = sorted({config.max_placeholders, *GRID_LIMITS})
    grid = {
        count: {size: {limit: share_kept(count, size, limit) for limit in limits} for size in sizes}
        for count in ("occurrences", "distinct")
    }
    return {"splits": splits, "grid": grid}


def _count(path: Path, group: int) -> Census:
    rows = pq.ParquetFile(path).read_row_group(group, ["split", "text"]).to_pylist()
    return take_census(row["text"] for row in rows if row["split"] == "train")


def _units(rows: list[Row], config: LexiconConfig) -> Iterator[Row]:
    for row in rows:
        if len(row["text"]) <= config.whole_characters:
            yield row
        else:
            for number, passage in enumerate(passages(row["text"], config.passage_characters), 1):
                yield row | {"id": f"{row['id']}#p{number}", "text": passage}


def _rewrite(
    path: Path, group: int, widest: Lexicon, k: int, sizes: list[int], config: LexiconConfig, folder: Path
) -> tuple[Counter[Any], pa.Table]:
    """One row group's totals, by (split, name) and by (count, k, placeholders), and the rows that it keeps."""
    tally = Counter[Any]()
    rows: dict[bool, list[Row]] = {True: [], False: []}
    for row in _units(pq.ParquetFile(path).read_row_group(group).to_pylist(), config):
        parts, split = WORD.split(straighten(row["text"])), row["split"]
        mentions = widest.mentions(parts, sizes[0])
        found = _placeholder_counts(mentions, sizes)
        tally.update((count, size, number) for (count, size), number in found.items())
        kept = found[config.count, k] <= config.max_placeholders

        mentions = [mention for mention in mentions if mention.rank >= k]
        text, referents = rewriting.replace(parts, mentions)
        words, names = len(parts) // 2, sum(mention.kind == "NAME" for mention in mentions)
        numbers = (words, len(mentions), len(mentions) - names, len(referents["UNK"]), names, 0 if kept else words)
        counts = dict(zip(COUNTS, numbers, strict=True))
        columns = {"text": text, "original": row["text"], "unk_lemmas": referents["UNK"], **counts}
        columns["status"] = "dropped" if not kept else "rewritten" if mentions else "clean"
        rows[kept].append(row | columns)
        added = {"documents": 1, "words_in": words, **({"kept": 1, **counts} if kept else {})}
        tally.update({(split, name): number for name, number in added.items()})
    _write(pa.Table.from_pylist(rows[False], SCHEMA), folder / "rejected", f"{path.stem}-{group:03}")
    return tally, pa.Table.from_pylist(rows[True], SCHEMA)


def _write(table: pa.Table, folder: Path, name: str) -> None:
    """`datasets` takes a file's split from its name."""
    for split in table["split"].unique().to_pylist():
        with atomic(folder / f"{split}-{name}.parquet") as partial:
            rows = table.filter(pc.field("split") == split)
            pq.write_table(rows, partial, row_group_size=4096, compression="zstd", write_statistics=False)


def _placeholder_counts(mentions: list[Mention], sizes: list[int]) -> dict[tuple[str, int], int]:
    """How many placeholders a text needs at each size of the lexicon, counted both ways."""
    mentions = sorted(mentions, key=lambda mention: mention.rank)
    ranked = {
        "occurrences": [mention.rank for mention in mentions],
        "distinct": sorted({(mention.kind, mention.referent): mention.rank for mention in mentions}.values()),
    }
    return {(count, k): len(ranks) - bisect_left(ranks, k) for count, ranks in ranked.items() for k in sizes}


def describe(stats: dict[str, Any]) -> str:
    total = sum(map(Counter, stats["splits"].values()), Counter[str]())
    count = stats["settings"]["count"]
    grid = stats["grid"][count]
    lines = [
        f"The lexicon of {stats['lemmas']:,} lemmas and {stats['forms']:,} forms keeps {total['kept']:,} of "
        f"{total['documents']:,} documents and passages ({total['kept'] / max(total['documents'], 1):.1%}); "
        f"{total['n_oov'] / max(total['n_words'], 1):.1%} of their words are placeholders.",
        f"Share kept, by k and by the limit on placeholders (count={count}):",
        " " * 7 + "".join(f"{limit:>8}" for limit in next(iter(grid.values()))),
        *(f"{size:>7}" + "".join(f"{share:8.1%}" for share in row.values()) for size, row in grid.items()),
    ]
    return "\n".join(lines)
