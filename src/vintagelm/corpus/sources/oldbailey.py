"""The Old Bailey's sessions papers, as TEI. A document is a session."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from vintagelm.corpus.archives import read_whole, unpacked
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record, damaged, year_in
from vintagelm.corpus.scans import SPACE_BEFORE_PUNCTUATION

PARAGRAPH = "\0"  # cannot occur in XML
AFTER = {"p": PARAGRAPH, "div1": PARAGRAPH, "xptr": " ", "u": " "}  # other tags, such as <lb/> in a word, add nothing
PAGE_BREAK = re.compile(rf"(?<=[a-z,]) ?{PARAGRAPH} ?(?=[a-z])")  # a new paragraph in mid-sentence
EDITORS_NOTE = re.compile(r"\[[^\[\]]{0,100}(?:original trial image|Text unreadable)[^\[\]]{0,30}\]")


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    for path in files:
        with unpacked(path, r"\d{8}\w?\.xml") as members:
            for name, stream in members:
                stem = PurePosixPath(name).stem
                if stem.upper().startswith("OBC2POS"):  # the same session, tagged for parts of speech
                    continue
                try:
                    data = read_whole(name, stream)
                except (zipfile.BadZipFile, zlib.error) as error:  # a zip's other members are still good
                    yield Record(stem, error, 0)
                else:
                    yield Record(stem, data, len(data))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    date = record.name.rpartition("-")[2]
    if isinstance(record.content, Exception):
        yield damaged(date, record.content)
        return
    try:
        root = ElementTree.fromstring(record.content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        yield damaged(date, error)
        return
    body = next(root.iter("body"), root)
    for tag, separator in AFTER.items():
        for element in body.iter(tag):
            element.tail = separator + (element.tail or "")
    text = " ".join(EDITORS_NOTE.sub("", "".join(body.itertext())).split())
    text = re.sub(r"\((?<=\w\()", " (", SPACE_BEFORE_PUNCTUATION.sub("", text)).replace("( ", "(")
    text = PAGE_BREAK.sub(" ", text)
    paragraphs = filter(None, map(str.strip, text.split(PARAGRAPH)))
    yield Document(date, "\n\n".join(paragraphs), f"Old Bailey Proceedings, {date}", year_in(date))
