"""Documents to shards. Each documents file is a part; after a kill, finished parts are kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.files import atomic, file_digest, read_json, write_json
from vintagelm.progress import progress
from vintagelm.tokens.shards import INDEX, MANIFEST, TOKENIZER, VERSION, Shard, token_type
from vintagelm.tokens.tokenizer import Codec, bulk_encoder

BATCH_CHARACTERS = 8_000_000  # encoded at once
INDEX_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "title": pa.string(),
        "year": pa.int32(),
        "split": pa.string(),
        "start": pa.int64(),  # in the stream of its split and source
        "tokens": pa.int64(),  # with its end-of-text token
    }
)


def write_shards(documents: Sequence[Path], codec: Codec, folder: Path) -> None:
    """`folder` already holds the codec's tokenizer.json."""
    shards: list[Shard] = []
    stream_lengths: Counter[tuple[str, str]] = Counter()
    with atomic(folder / INDEX) as partial, pq.ParquetWriter(partial, INDEX_SCHEMA) as index:
        for path in progress("Tokenizing", documents, unit="part"):
            receipt = folder / "parts" / f"{path.stem}.json"
            if not receipt.exists():
                write_json(receipt, _write_part(path, codec, folder), VERSION)
            part = read_json(receipt, VERSION)
            shards += [Shard(**entry) for entry in part["shards"]]
            for row in part["documents"]:
                row["start"] = stream_lengths[row["split"], row["source"]]
                stream_lengths[row["split"], row["source"]] += row["tokens"]
            index.write_table(pa.Table.from_pylist(part["documents"], INDEX_SCHEMA))
    manifest = {
        "dtype": token_type(codec.size),
        "vocab_size": codec.size,
        "end_token": codec.end_token,
        "tokenizer_digest": file_digest(folder / TOKENIZER),
        "shards": [asdict(shard) for shard in shards],
    }
    write_json(folder / MANIFEST, manifest, VERSION)


def _write_part(path: Path, codec: Codec, folder: Path) -> dict[str, Any]:
    arrays: dict[str, list[np.ndarray]] = {}
    text_bytes: Counter[str] = Counter()
    rows: list[dict[str, Any]] = []
    encode, dtype = bulk_encoder(codec), token_type(codec.size)
    for batch in _batches(path):
        texts = [row.pop("text") for row in batch]
        for row, text, ids in zip(batch, texts, encode(texts), strict=True):
            arrays.setdefault(row["split"], []).append(np.concatenate([ids, [codec.end_id]]).astype(dtype))
            text_bytes[row["split"]] += len(text.encode())
            rows.append(row | {"tokens": len(ids) + 1})

    shards = []
    for split, pieces in sorted(arrays.items()):
        target, tokens = folder / f"{split}-{path.stem}.bin", np.concatenate(pieces)
        with atomic(target) as partial:
            tokens.tofile(partial)
        shard = Shard(
            file=target.name,
            split=split,
            source=rows[0]["source"],
            documents=len(pieces),
            tokens=len(tokens),
            text_bytes=text_bytes[split],
            digest=file_digest(target),
        )
        shards.append(asdict(shard))
    return {"shards": shards, "documents": rows}


def _batches(path: Path) -> Iterator[list[dict[str, Any]]]:
    batch: list[dict[str, Any]] = []
    characters = 0
    for rows in pq.ParquetFile(path).iter_batches(16, columns=["id", "source", "title", "year", "split", "text"]):
        for row in rows.to_pylist():
            batch.append(row)
            characters += len(row["text"])
            if characters >= BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
    yield batch
