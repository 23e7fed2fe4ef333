"""Streams out of archives, whatever their names say they are."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.errors import UserError, require

Stream = Any  # a binary file with `peek`; the standard library's have no common type
MAX_NESTING = 4
MAX_RECORD_BYTES = 256 << 20
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, pa.ArrowInvalid)
ZIP = b"PK\x03\x04"
DECOMPRESSORS: dict[bytes, Callable[[Stream], Stream]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}


@contextmanager
def unpacked(path: Path, wanted: str, name: str | None = None) -> Iterator[Iterator[tuple[str, Stream]]]:
    """The files in `path` whose names end with the pattern `wanted`, through every layer of packing."""
    try:
        with path.open("rb") as stream:
            yield _walk(name or path.name, stream, re.compile(f"({wanted})$", re.IGNORECASE), 0)
    except NotImplementedError as error:  # as for the Deflate64 of large zips made by Windows
        raise UserError(f"{path} is packed in a way that Python cannot read ({error}). Unpack it first.") from error
    except DAMAGE as error:
        raise UserError(f"{path} is truncated or damaged ({error}). Download or copy it again.") from error


def _walk(name: str, stream: Stream, wanted: re.Pattern[str], depth: int) -> Iterator[tuple[str, Stream]]:
    require(depth <= MAX_NESTING, f"{name} is packed more than {MAX_NESTING} layers deep. Unpack it first.")
    if PurePosixPath(name).name.startswith("."):
        return
    if wanted.search(name):
        yield name, stream
        return
    head = stream.peek(512)
    if head.startswith(ZIP):
        with _seekable(stream) as file, zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                require(not entry.flag_bits & 1, f"{name} needs a password. Unpack it first.")
                with archive.open(entry) as member:
                    yield from _walk(f"{name}/{entry.filename}", member, wanted, depth + 1)
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
            for info in tar:
                if info.isfile():
                    yield from _walk(f"{name}/{info.name}", tar.extractfile(info), wanted, depth + 1)
            # tarfile takes a cut or garbled header for the end. Reading on also makes outer layers check their CRCs.
            rest = tar.fileobj.read(MAX_RECORD_BYTES)  # type: ignore[union-attr, unused-ignore]
            if not rest or rest.strip(b"\0"):
                raise tarfile.ReadError("it does not end as a tar archive does")
    elif (inner := decompressed(stream)) is not stream:
        yield from _walk(str(PurePosixPath(name).with_suffix("")), inner, wanted, depth + 1)
    elif depth == 0 or name.lower().endswith((".tar", ".zip")):
        raise tarfile.ReadError("it is not an archive")


def decompressed(stream: Stream) -> Stream:
    head = stream.peek(8)
    return next((opener(stream) for magic, opener in DECOMPRESSORS.items() if head.startswith(magic)), stream)


@contextmanager
def _seekable(stream: Stream) -> Iterator[Stream]:
    if isinstance(getattr(stream, "raw", None), io.FileIO):
        yield stream
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield copy


@contextmanager
def parquet(name: str, stream: Stream, columns: list[str], fix: str = "") -> Iterator[pq.ParquetFile]:
    """An open Parquet file, known to have `columns`, that reads a little at a time."""
    with _seekable(stream) as file:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        present = table.schema_arrow.names
        missing = [column for column in columns if column not in present]
        require(not missing, f"{name} has no column {', '.join(missing)}, only {', '.join(present)}. {fix}".strip())
        yield table


def read_whole(name: str, stream: Stream) -> bytes:
    blocks: list[bytes] = []
    while block := stream.read(1 << 20):
        blocks.append(block)
        require(len(blocks) << 20 <= MAX_RECORD_BYTES, f"{name} is larger than {MAX_RECORD_BYTES >> 20} MB. Split it.")
    return b"".join(blocks)
