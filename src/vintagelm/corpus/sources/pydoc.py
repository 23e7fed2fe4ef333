"""The language reference that ships with Python: a little English that needs no download."""

from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    for name, text in sorted(topics.items()):
        yield Record(name, text, len(text))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    yield Document(record.name, record.content, title=record.name)
