"""The second pass: with every part known, drop duplicates, split, and write the corpus."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.corpus.build import MANIFEST, VERSION
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import boundary, pieces
from vintagelm.corpus.parts import write_parts
from vintagelm.corpus.split import hold_out
from vintagelm.errors import require
from vintagelm.files import atomic, write_json

MAX_CHARACTERS = 2_000_000
DOCUMENTS = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "title": pa.string(),
        "year": pa.int32(),
        "split": pa.string(),
        "text": pa.string(),
    }
)


def assemble(config: CorpusConfig, inputs: dict[str, list[Path]], folder: Path, settings: dict[str, Any]) -> None:
    write_parts(config, inputs, folder / "parts")
    for source in inputs:
        parts = sorted((folder / "parts").glob(f"{source}-*"))
        index = pa.concat_tables(pq.ParquetFile(part).read(["key", "characters"]) for part in parts)
        require(len(index), f"{source} holds no text.")
        sizes = index["characters"].to_numpy()
        tails = iter(hold_out(index["key"].to_numpy(), sizes, np.ones(len(sizes), bool), config.validation_share))
        for part in parts:
            rows = []
            for row, tail in zip(pq.ParquetFile(part).read().to_pylist(), tails, strict=False):
                text = row["text"]
                cut = len(text) - tail
                cut = boundary(text, max(cut - tail, 0), cut) if cut and tail else cut
                halves = {"train": text[:cut], "validation": text[cut:]}
                cuts = [(s, p) for s, half in halves.items() if half for p in pieces(half, MAX_CHARACTERS)]
                for number, (split, piece) in enumerate(cuts, 1):
                    name = row["id"] + (f"#{number}" if number > 1 else "")
                    rows.append({**row, "id": name, "source": source, "split": split, "text": piece})
            with atomic(folder / "documents" / part.name) as partial:
                pq.write_table(pa.Table.from_pylist(rows, DOCUMENTS), partial, compression="zstd")
    write_json(folder / MANIFEST, {"settings": settings}, VERSION)
    shutil.rmtree(folder / "parts")
