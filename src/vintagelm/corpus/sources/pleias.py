"""PleIAs Post-OCR Correction: pages of American newspapers, corrected by a language model."""

from collections.abc import Iterator
from pathlib import Path

from vintagelm.corpus.archives import parquet, unpacked
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record, year_in
from vintagelm.corpus.scans import clean_newspaper

COLUMNS = ["id", "date", "page", "corrected_text"]


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    for path in files:
        with unpacked(path, r"\.parquet") as members:
            for name, stream in members:
                with parquet(name, stream, COLUMNS) as file:
                    rows = (row for batch in file.iter_batches(32, columns=COLUMNS) for row in batch.to_pylist())
                    for number, row in enumerate(rows, 1):
                        yield Record(f"{path.stem}:{number}", row, len(row["corrected_text"] or ""))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    row = record.content
    title = f"{row['id']}, {row['date']}, page {row['page']}"
    document = Document(record.name, row["corrected_text"] or "", title, year_in(row["date"]))
    if config.clean:
        clean_newspaper(document, [document.text])
    yield document
