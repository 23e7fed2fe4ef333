"""The shard format, and reading it.

A folder holds tokenizer.json, flat little-endian token arrays (*.bin), index.parquet (where each document lies) and
manifest.json, which is written last. The shards of one split and source, in order, form one stream of tokens.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from vintagelm.errors import require
from vintagelm.files import file_digest, fingerprint, read_json
from vintagelm.tokens.tokenizer import Codec

VERSION = 1
MANIFEST, TOKENIZER, INDEX = "manifest.json", "tokenizer.json", "index.parquet"


@dataclass(frozen=True, kw_only=True)
class Shard:
    file: str
    split: str
    source: str
    documents: int
    tokens: int
    text_bytes: int
    digest: str


def token_type(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 2**16 else "<u4"


@lru_cache(maxsize=256)  # each map holds a file descriptor
def _mapped(path: Path, dtype: str) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype=dtype, mode="r"))


class Stream:
    """The documents of one split and source, each followed by the end-of-text token."""

    def __init__(self, folder: Path, shards: list[Shard], dtype: str) -> None:
        self.split, self.source, self.dtype = shards[0].split, shards[0].source, dtype
        self.paths = [folder / shard.file for shard in shards]
        self.starts = [0, *accumulate(shard.tokens for shard in shards)]
        self.text_bytes = sum(shard.text_bytes for shard in shards)

    def __len__(self) -> int:
        return self.starts[-1]

    def windows(self, context: int) -> int:
        """How many windows it takes to make every token but the first a target."""
        return -(-(len(self) - 1) // context)

    def read(self, start: int, count: int) -> np.ndarray:
        """`count` tokens from `start`, going round to the beginning at the end."""
        tokens = np.empty(count, dtype=np.int64)
        filled = 0
        while filled < count:
            position = (start + filled) % len(self)
            shard = bisect_right(self.starts, position) - 1
            offset = position - self.starts[shard]
            piece = _mapped(self.paths[shard], self.dtype)[offset : offset + count - filled]
            tokens[filled : filled + len(piece)] = piece
            filled += len(piece)
        return tokens


class Shards:
    """A prepared folder, checked against its manifest."""

    def __init__(self, folder: Path) -> None:
        require((folder / MANIFEST).is_file(), f"{folder} has no {MANIFEST}. Name a folder that `prepare` printed.")
        self.folder = folder
        manifest = read_json(folder / MANIFEST, VERSION)
        self.vocab_size: int = manifest["vocab_size"]
        self.end_token: str = manifest["end_token"]
        self.dtype: str = manifest["dtype"]
        self.shards = [Shard(**entry) for entry in manifest["shards"]]
        # Names the content, wherever it lies.
        self.digest = fingerprint(manifest["tokenizer_digest"], [(s.split, s.source, s.digest) for s in self.shards])

        remedy = f"Copy it again, or delete {folder} to have it prepared again."
        tokenizer = folder / TOKENIZER
        matches = tokenizer.is_file() and file_digest(tokenizer) == manifest["tokenizer_digest"]
        require(matches, f"{tokenizer} is not the tokenizer that made these shards. {remedy}")
        require((folder / INDEX).is_file(), f"{folder / INDEX} is missing. {remedy}")
        for shard in self.shards:
            path = folder / shard.file
            whole = path.is_file() and path.stat().st_size == shard.tokens * np.dtype(self.dtype).itemsize
            require(whole, f"{path} is missing or cut short. {remedy}")

    @cached_property
    def codec(self) -> Codec:
        return Codec.load(self.folder / TOKENIZER, self.end_token)

    def streams(self, split: str) -> list[Stream]:
        by_source: dict[str, list[Shard]] = {}
        for shard in self.shards:
            if shard.split == split:
                by_source.setdefault(shard.source, []).append(shard)
        return [Stream(self.folder, by_source[source], self.dtype) for source in sorted(by_source)]

    def index(self, stream: Stream) -> Any:
        """An Arrow table of where each document lies in the stream."""
        import pyarrow.parquet as pq

        filters = [("split", "=", stream.split), ("source", "=", stream.source)]
        return pq.read_table(self.folder / INDEX, filters=filters)

    def documents(self, stream: Stream, spans: list[tuple[int, int]]) -> list[dict[str, Any]]:
        """The index rows of the documents that these (start, count) spans of a stream touch."""
        index = self.index(stream)
        positions = np.concatenate([np.arange(start, start + count) for start, count in spans]) % len(stream)
        return index.take(np.unique(np.searchsorted(index["start"].to_numpy(), positions, "right") - 1)).to_pylist()
