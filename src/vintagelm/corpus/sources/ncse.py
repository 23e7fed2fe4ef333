"""The Nineteenth-Century Serials Edition: six periodicals, a row for each box of a page. A document is an issue."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vintagelm.corpus.archives import parquet, unpacked
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import Document, Record, year_in
from vintagelm.corpus.scans import clean_newspaper

ORDER = ["page_number", "block", "column", "reading_order"]
COLUMNS = ["issue_id", *ORDER, "class", "content"]
PRINTED_WORDS = ("text", "title")  # a "figure" is a modern model's description of a picture


def read(files: list[Path], config: CorpusConfig) -> Iterator[Record]:
    for path in files:
        with unpacked(path, r"\.parquet") as members:
            for name, stream in members:
                with parquet(name, stream, COLUMNS) as file:
                    # Counting first lets each issue go as soon as its last row has come, in whatever order they come.
                    expected = Counter(file.read(["issue_id"])["issue_id"].to_pylist())
                    issues: dict[str, list[dict[str, Any]]] = defaultdict(list)
                    for batch in file.iter_batches(1024, columns=COLUMNS):
                        for row in batch.to_pylist():
                            issue = row["issue_id"]
                            issues[issue].append(row)
                            if len(issues[issue]) == expected[issue]:
                                rows = issues.pop(issue)
                                yield Record(str(issue), rows, sum(len(row["content"] or "") for row in rows))


def parse(record: Record, config: CorpusConfig) -> Iterator[Document]:
    rows = sorted(record.content, key=lambda row: [float(row[column] or 0) for column in ORDER])
    boxes = [row["content"] for row in rows if row["class"] in PRINTED_WORDS and row["content"]]
    document = Document(record.name, "\n\n".join(boxes), record.name, year_in(record.name.partition("-")[2]))
    if config.clean:
        clean_newspaper(document, boxes)
    yield document
