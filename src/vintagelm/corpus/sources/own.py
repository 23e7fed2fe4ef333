"""The user's text: plain files, JSON Lines and Parquet, packed or not, or a Hugging Face data set.

Unlike a public archive, these can be mended, so damage stops the build.
"""

import io
import logging
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import from_json

from vintagelm.corpus.archives import MAX_RECORD_BYTES, Stream, parquet, unpacked
from vintagelm.corpus.boilerplate import editions
from vintagelm.corpus.books import clean_book
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record, boundary, year_in
from vintagelm.corpus.inputs import OWN_FORMATS, own_name
from vintagelm.errors import UserError, require
from vintagelm.text import decode, encoding_of

log = logging.getLogger(__name__)
WHOLE_BYTES = 16 << 20  # a larger text file is a collection, and is read as many documents
BLOCK = 1 << 20
ROWS = 64
DETAILS = ("title", "year")  # of a row, in any case


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    if config.hub_name:
        yield from _read_hub(config.hub_name, config)
    for path in files:
        with unpacked(path, OWN_FORMATS, own_name(path, config)) as members:
            name = None
            for name, stream in members:
                if name.lower().endswith(".parquet"):
                    yield from _read_parquet(name, stream, config)
                else:
                    yield from _read_text(name, stream)
        if name is None:
            log.warning("Passing over %s, which holds no .txt, .md, .jsonl or .parquet file.", path)


def _read_text(name: str, stream: Stream) -> Iterator[Record]:
    head = stream.read(WHOLE_BYTES)
    if len(head) < WHOLE_BYTES:
        yield Record(name, head, len(head))
        return
    end = max(head.rfind(b"\n"), head.rfind(b" "), 0) or len(head)
    encoding = encoding_of(name, head[: end + end % 2])  # whole characters, in UTF-16 too
    text = io.TextIOWrapper(io.BufferedReader(_Rewound(head, stream)), encoding)
    try:
        yield from _json_blocks(name, text) if _is_json_lines(name) else _text_blocks(name, text)
    except UnicodeDecodeError as error:
        raise UserError(f"{name} starts as {encoding} but does not stay so. Save it as UTF-8.") from error


def _json_blocks(name: str, text: io.TextIOWrapper) -> Iterator[Record]:
    """Whole lines, with the number of the first."""
    line = 1
    while block := text.read(BLOCK) + text.readline(MAX_RECORD_BYTES):
        require(len(block) < MAX_RECORD_BYTES, f"{name} has a line over {MAX_RECORD_BYTES >> 20} MB. Split it.")
        yield Record(name, (line, block), len(block))
        line += block.count("\n")


def _text_blocks(name: str, text: io.TextIOWrapper) -> Iterator[Record]:
    """Numbered runs of whole paragraphs."""
    number, rest = 1, ""
    while block := rest + text.read(BLOCK):
        end = boundary(block, len(block) - BLOCK, len(block)) if len(block) >= BLOCK else len(block)
        yield Record(name, (number, block[:end]), end)
        number, rest = number + 1, block[end:]


class _Rewound(io.RawIOBase):
    """A stream that cannot seek, with what was read from it put back."""

    def __init__(self, head: bytes, rest: Stream) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto(buffer)


def _read_parquet(name: str, stream: Stream, config: CorpusConfig) -> Iterator[Record]:
    with parquet(name, stream, [config.text_field], "Set data.text_field.") as file:
        columns = [each for each in file.schema_arrow.names if each == config.text_field or each.lower() in DETAILS]
        for index, batch in enumerate(file.iter_batches(ROWS, columns=columns)):
            yield Record(name, (index * ROWS + 1, batch.to_pylist()), batch.nbytes)


def _read_hub(name: str, config: CorpusConfig) -> Iterator[Record]:
    import datasets

    repository, _, revision = name.partition("@")
    try:
        rows = datasets.load_dataset(
            repository, config.subset, split="train", revision=revision or None, streaming=True
        )
        for number, row in enumerate(rows, 1):
            text = _text_of(row, f"{name}, row {number}", config)
            yield Record(name, (number, [_details(row) | {config.text_field: text}]), len(text))
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot read data.path={config.path}: {error}") from error


def _is_json_lines(name: str) -> bool:
    return name.lower().endswith((".jsonl", ".ndjson"))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    for document in _documents(record, config):
        if not config.clean:
            yield document
            continue
        found = editions(unicodedata.normalize("NFC", document.text))
        for number, edition in enumerate(found, 1):
            book = document if len(found) == 1 else Document(f"{document.name}/{number}", edition.body)
            clean_book(book, edition, [], config.cutoff)
            book.year = book.year or config.own_year
            yield book


def _documents(record: Record, config: CorpusConfig) -> Iterator[Document]:
    name, whole = record.name, isinstance(record.content, bytes)
    first, content = (1, decode(name, record.content)) if whole else record.content
    if isinstance(content, list):
        yield from _from_rows(name, "row", enumerate(content, first), config)
    elif _is_json_lines(name):
        yield from _from_rows(name, "line", _json_rows(name, content, first), config)
    elif content.strip():
        yield Document(name if whole else f"{name}:{first}", content, title=PurePosixPath(name).stem)


def _json_rows(name: str, text: str, first: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), first):
        if line := line.lstrip("\ufeff").strip():
            try:
                yield number, from_json(line, cache_strings="keys")
            except ValueError as error:
                cause = str(error).replace(" line 1 column", " column")
                raise UserError(f"{name}, line {number} is not JSON ({cause}). Write one object a line.") from error


def _from_rows(name: str, unit: str, rows: Iterable[tuple[int, Any]], config: CorpusConfig) -> Iterator[Document]:
    for number, row in rows:
        text = _text_of(row, f"{name}, {unit} {number}", config)
        if text.strip():
            details = _details(row)
            yield Document(f"{name}:{number}", text, str(details.get("title") or ""), year_in(details.get("year")))


def _details(row: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in row.items() if key.lower() in DETAILS}


def _text_of(row: Any, place: str, config: CorpusConfig) -> str:
    key = config.text_field
    if not isinstance(row, dict):
        raise UserError(f'{place} is not an object. Write one document a line, as {{"{key}": "..."}}.')
    if key not in row:
        raise UserError(f"{place} has no field {key!r}, only {', '.join(row) or 'none'}. Set data.text_field.")
    if not isinstance(row[key], str | None):
        raise UserError(f"{place}: {key!r} holds {type(row[key]).__name__}, not text. Set data.text_field.")
    return (row[key] or "").replace("\r\n", "\n")
