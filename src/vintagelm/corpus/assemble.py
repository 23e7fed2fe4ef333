"""The second pass: with every part known, drop duplicates, split, and write the corpus."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.corpus.card import CARD, MANIFEST, VERSION, data_card, summarise, tally
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import boundary, pieces
from vintagelm.corpus.duplicates import SLOTS, find_duplicates
from vintagelm.corpus.inputs import not_present
from vintagelm.corpus.parts import write_all_parts
from vintagelm.corpus.sources import OWN, SOURCES
from vintagelm.corpus.split import hold_out
from vintagelm.corpus.workers import run_all
from vintagelm.errors import UserError, require
from vintagelm.files import atomic, write_json, write_text
from vintagelm.progress import progress

log = logging.getLogger(__name__)
MAX_CHARACTERS = 2_000_000
PARTS_A_FILE = 16
DOCUMENTS = pa.schema(
    dict.fromkeys(["id", "source", "title"], pa.string())
    | {"year": pa.int32(), "split": pa.string(), "text": pa.string()}
)
REJECTED = pa.schema(
    {"year": pa.int32()} | dict.fromkeys(["id", "source", "title", "reason", "detail", "text"], pa.string())
)
INDEX = ["year", "reason", "key", "characters_in", "characters"]
Place = tuple[str, int]  # a source, and a row of its parts


class Verdicts:
    """What the whole corpus decides about each row of one source's parts."""

    def __init__(self, parts: list[Path]) -> None:
        tables = [pq.ParquetFile(part).read(INDEX) for part in parts]
        self.parts = parts
        self.starts = np.cumsum([0, *map(len, tables)])
        self.index = pa.concat_tables(tables)
        self.kept = self.index["reason"].is_null().to_numpy().copy()
        self.characters = self.index["characters"].to_numpy()
        self.free = np.ones(len(self.index), bool)  # of overlap with other documents
        self.held_out = np.zeros(len(self.index), np.int64)  # characters at its end
        self.duplicates: dict[int, str] = {}  # row -> of what

    def counts(self) -> dict[str, Any]:
        return tally(self.index, self.kept, self.held_out)


def assemble(config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path, recipe: dict[str, Any]) -> None:
    """`recipe` is recorded in the manifest."""
    absent = {source: not_present(source, files, config) for source, files in inputs.items()}
    for source, names in absent.items():
        if names:
            log.warning("%s is built from the files in its folder, which lacks %s.", source, ", ".join(names))
    sources: dict[str, Verdicts] = {}
    # The user's own text goes first, so that a mistake in it does not wait hours to be told.
    for group in ([OWN], [source for source in inputs if source != OWN]):
        if chosen := {source: inputs[source] for source in group if source in inputs}:
            write_all_parts(config, chosen, folder / "parts")
            sources |= {source: _verdicts(source, folder, config) for source in chosen}
    if config.clean:
        _mark_duplicates(sources)
    counts = {}
    for source, verdicts in sources.items():
        kept = verdicts.kept
        if kept.any():
            keys, sizes = verdicts.index["key"].to_numpy()[kept], verdicts.characters[kept]
            verdicts.held_out[kept] = hold_out(keys, sizes, verdicts.free[kept], config.validation_share)
        counts[source] = verdicts.counts() | {"files_absent": absent[source]}
        log.info("%s: %s", source, summarise(counts[source]))
    jobs = [job for source, verdicts in sources.items() for job in _jobs(source, verdicts, folder)]
    workers = config.workers if len(jobs) > 8 else 1  # a few files are written before workers could start
    with atomic(folder / "audit.jsonl") as partial, partial.open("w", encoding="utf-8") as audit:
        for lines in progress("Writing", run_all(_write_file, jobs, workers), len(jobs)):
            audit.writelines(lines)
    manifest = recipe | {"sources": counts}
    write_text(folder / CARD, data_card(manifest))
    write_json(folder / MANIFEST, manifest, VERSION)
    shutil.rmtree(folder / "parts")


def _verdicts(source: str, folder: Path, config: CorpusConfig) -> Verdicts:
    place, fix = source, "Check its files and data.cutoff, or leave it out of data.sources."
    if source == OWN:
        place = f"data.path={config.path}"
        fix = "data.own_year dates undated books, data.english_only=false keeps other languages, data=text keeps all."
    parts = sorted((folder / "parts").glob(f"{source}-*"))
    require(any(pq.read_metadata(part).num_rows for part in parts), f"{place} holds no text.")
    verdicts = Verdicts(parts)
    if not verdicts.kept.any():
        raise UserError(f"{place}: {summarise(verdicts.counts())} {fix}")
    return verdicts


def _mark_duplicates(sources: dict[str, Verdicts]) -> None:
    def preference(place: Place) -> tuple[bool, int]:
        """Transcriptions before scans, then the longest."""
        source, row = place
        return SOURCES[source].scanned, -sources[source].characters[row]

    kept = ((source, int(row)) for source, verdicts in sources.items() for row in np.flatnonzero(verdicts.kept))
    places = sorted(kept, key=preference)
    ids, shingles, signatures = _read_signatures(sources, places)
    duplicates, overlapping = find_duplicates(signatures, shingles)
    for rank in overlapping:
        source, row = places[rank]
        sources[source].free[row] = False
    for rank, (original, share) in duplicates.items():
        source, row = places[rank]
        sources[source].kept[row] = False
        sources[source].duplicates[row] = f"of {ids[original]}, which holds about {share:.0%} of it"


def _read_signatures(sources: dict[str, Verdicts], places: list[Place]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Ids, shingle counts and signatures, in the order of `places`."""
    ranks = {place: rank for rank, place in enumerate(places)}
    ids, shingles, signatures = [""] * len(ranks), np.empty(len(ranks), np.int64), np.empty((len(ranks), SLOTS), "<u4")
    for source, verdicts in sources.items():
        for row, columns in enumerate(_rows(verdicts.parts, ["id", "shingles", "signature"])):
            if (rank := ranks.get((source, row))) is not None:
                ids[rank], shingles[rank] = columns["id"], columns["shingles"]
                signatures[rank] = np.frombuffer(columns["signature"], "<u4")
    return ids, shingles, signatures


def _rows(parts: list[Path], columns: list[str]) -> Iterator[dict[str, Any]]:
    for part in parts:
        yield from pq.ParquetFile(part).read(columns).to_pylist()


def _jobs(source: str, verdicts: Verdicts, folder: Path) -> Iterator[tuple[Any, ...]]:
    """The arguments of `_write_file`, for a few parts at a time."""
    for first in range(0, len(verdicts.parts), PARTS_A_FILE):
        parts = verdicts.parts[first : first + PARTS_A_FILE]
        start, end = verdicts.starts[first], verdicts.starts[first + len(parts)]
        duplicates = {row - start: verdicts.duplicates[row] for row in range(start, end) if row in verdicts.duplicates}
        name = f"{source}-{first // PARTS_A_FILE:05}.parquet"
        yield source, parts, verdicts.held_out[start:end], duplicates, folder, name


def _write_file(
    source: str, parts: list[Path], held_out: np.ndarray, duplicates: dict[int, str], folder: Path, name: str
) -> list[str]:
    """Write a file of documents and one of rejects, and return their lines of the audit."""
    documents, rejected = folder / "documents" / name, folder / "rejected" / name
    audit, position = [], 0
    with (
        atomic(documents) as documents_partial,
        atomic(rejected) as rejected_partial,
        _writer(documents_partial, DOCUMENTS) as kept_file,
        _writer(rejected_partial, REJECTED) as rejected_file,
    ):
        for part in parts:
            kept: list[dict[str, Any]] = []
            dropped = []
            for row in _rows([part], ["id", "title", "year", "text", "reason", "detail", "audit"]):
                row["source"] = source
                if position in duplicates:
                    row |= {"reason": "duplicate", "detail": duplicates[position]}
                if row["reason"]:
                    dropped.append(row)
                else:
                    kept += _split(row, int(held_out[position]))
                    notes = json.loads(row["audit"]) if row["audit"] else []
                    audit += [json.dumps({"id": row["id"], **note}, ensure_ascii=False) + "\n" for note in notes]
                position += 1
            for file, rows in ((kept_file, kept), (rejected_file, dropped)):
                if rows:
                    file.write_table(pa.Table.from_pylist(rows, file.schema))
    for path in (documents, rejected):
        if not pq.read_metadata(path).num_rows:
            path.unlink()
    return audit


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=["source", "split"], write_statistics=False
    )


def _split(row: dict[str, Any], held_out: int) -> Iterator[dict[str, Any]]:
    """A work as rows of bounded size. Those after the first have `#2`, `#3`... after the id."""
    text, number = row["text"], 0
    cut = len(text) - held_out
    if cut and held_out:
        cut = boundary(text, max(cut - held_out, 0), cut)
    for split, half in (("train", text[:cut]), ("validation", text[cut:])):
        for piece in pieces(half, MAX_CHARACTERS) if half else ():
            number += 1
            yield row | {"id": row["id"] + (f"#{number}" if number > 1 else ""), "split": split, "text": piece}
