"""British Library Books: an archive a decade, a compressed file a volume, a line of JSON a page."""

import io
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pydantic_core import from_json

from vintagelm.corpus.archives import DAMAGE, decompressed, read_whole, unpacked
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record, damaged
from vintagelm.corpus.scans import join_pages
from vintagelm.errors import UserError


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    for path in files:
        with unpacked(path, r"\.jsonl(\.gz)?") as members:
            for name, stream in members:
                data = read_whole(name, stream)
                yield Record(PurePosixPath(name).name, data, 4 * len(data))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    name, data = record.name.split(".")[0], record.content
    try:
        lines = read_whole(name, decompressed(io.BufferedReader(io.BytesIO(data)))).splitlines()
    except (*DAMAGE, UserError) as error:
        yield damaged(name, error)
        return
    book, pages = {}, {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                row = from_json(line)
                # One record may hold several volumes, each counting from 1, so the line gives the order.
                pages[number], book = (row["text"] or "").strip(), row
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            yield damaged(f"{name}:{number}", error)
    # A range such as 1780-1790 counts by its end.
    years = re.findall(r"\b(?:1[4-9]|20)\d\d\b", f"{book.get('date')} {book.get('raw_date')}")
    title = book.get("title")
    document = Document(
        name,
        "\n\n".join(filter(None, pages.values())),
        title if isinstance(title, str) else "",
        max(map(int, years), default=None),
    )
    if config.clean and document.text:
        join_pages(document, pages)
        # The catalog's language is partly a machine's guess, so it only explains what the words have shown.
        if document.reason and book.get("Language_1") not in ("English", None):
            document.reason, document.detail = "not English", f"catalogued as {book['Language_1']}"
    yield document
