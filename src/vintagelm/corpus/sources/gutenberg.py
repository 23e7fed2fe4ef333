"""Project Gutenberg: one archive of every plain-text book, and the catalog that says who wrote them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from vintagelm.corpus.archives import read_whole, unpacked
from vintagelm.corpus.boilerplate import Edition, editions
from vintagelm.corpus.books import clean_book
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.dating import born_before_1875, parse_people
from vintagelm.corpus.document import Document, Record, damaged
from vintagelm.errors import UserError, require
from vintagelm.text import decode

COLUMNS = ("text#", "type", "title", "language", "authors")


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    catalog = read_catalog(files[0])
    for path in files:
        if not path.name.lower().startswith("pg_catalog"):
            with unpacked(path, r"/pg\d+\.txt") as members:
                for name, stream in members:
                    number, data = re.findall(r"\d+", name)[-1], read_whole(name, stream)
                    yield Record(number, (data, catalog.get(number)), len(data))


def read_catalog(path: Path) -> dict[str, dict[str, str]]:
    """Rows by book number. A spreadsheet may have changed the separator or put lines above the header."""
    with unpacked(path, r"\.csv") as members:
        text = "".join(decode(str(path), read_whole(name, stream)) for name, stream in members)
    header = re.search(r"(?im)^(?=.*text#)[^,;\t|\n]*([,;\t|])", text)
    if not header:
        raise UserError(f"{path} has no Text# column, so it is not Gutenberg's catalog. Download it again.")
    try:
        names, *rows = csv.reader(io.StringIO(text[header.start() :]), delimiter=header[1], skipinitialspace=True)
    except csv.Error as error:
        raise UserError(f"{path} is damaged ({error}). Download it again.") from error
    names = [name.strip().lower() for name in names]
    missing = [column for column in COLUMNS if column not in names]
    require(not missing, f"{path} has no column {', '.join(missing)}. Download it again.")
    catalog = {}
    for row in rows:
        entry = dict(zip(names, (" ".join(cell.split()) for cell in row), strict=False))
        if all(column in entry for column in COLUMNS) and (number := _book_number(entry["text#"], path)):
            catalog[number] = entry
    return catalog


def _book_number(cell: str, path: Path) -> str:
    """Of 1342, 1,342 or 1342.0."""
    require(not re.search(r"(?i)\de[+-]?\d", cell), f"{path} has the rounded book number {cell}. Download it again.")
    return re.sub(r"[.,]00?$|\D", "", cell)


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    data, entry = record.content
    try:
        document = Document(record.name, decode(f"pg{record.name}.txt", data))
    except UserError as error:
        yield damaged(record.name, error)
        return
    people = parse_people(entry["authors"]) if entry else []
    if entry is None:
        document.reject("not in the catalog")
    elif entry["type"].lower() != "text":
        document.reject("not plain text", entry["type"])
    elif config.english_only and entry["language"].lower() != "en":
        document.reject("not English", f"catalogued as {entry['language']}")
    elif config.cutoff_rule == "born_before_1875" and not born_before_1875(people):
        document.reject("no author born before 1875", entry["authors"])
    if config.clean:
        found = editions(document.text)
        whole = Edition(found[0].header, "\n\n\n\n".join(edition.body for edition in found))
        clean_book(document, whole, people, config.cutoff)
    document.title = entry["title"].replace("$b ", "") if entry else document.title
    yield document
