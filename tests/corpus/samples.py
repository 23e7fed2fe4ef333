"""Small archives in the sources' formats, filled with made-up text."""

import csv
import gzip
import io
import json
import random
import tarfile
import zipfile
from pathlib import Path
from textwrap import fill

import pyarrow as pa
import pyarrow.parquet as pq

from vintagelm.corpus.build import build_corpus
from vintagelm.corpus.config import CorpusConfig

SHARED = Path(__file__).parents[3] / "shared"
SENTENCE = (
    "the morning came over that village and every window of her father house was open while some men were walking "
    "towards river with their horses under heavy summer clouds because nobody remembered where they had left money"
)
WORDS = SENTENCE.split()


def paragraph(seed, words=60):
    return " ".join(random.Random(str(seed)).choices(WORDS, k=words)).capitalize() + "."


def prose(seed, paragraphs=12):
    return "\n\n".join(fill(paragraph((seed, number)), 70) for number in range(paragraphs))


def ebook(body, header=""):
    return (
        f"The Project Gutenberg eBook of A Tale\n\nTitle: A Tale\n{header}\n\n"
        f"*** START OF THE PROJECT GUTENBERG EBOOK A TALE ***\n\n{body}\n\n"
        "*** END OF THE PROJECT GUTENBERG EBOOK A TALE ***\n\nThe licence, at length.\n"
    )


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def parquet_of(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def gutenberg(raw, books):
    """`books` maps a number to its authors and its text or bytes."""
    catalog = io.StringIO()
    rows = csv.writer(catalog)
    rows.writerow(["Text#", "Type", "Issued", "Title", "Language", "Authors", "Subjects", "LoCC", "Bookshelves"])
    rows.writerows(
        [n, "Text", "2001-01-01", f"Book\n{n}", "en", authors, "", "", ""] for n, (authors, _) in books.items()
    )
    put(raw / "gutenberg/pg_catalog.csv", catalog.getvalue())
    files = {f"cache/epub/{n}/pg{n}.txt": t.encode() if isinstance(t, str) else t for n, (_, t) in books.items()}
    put(raw / "gutenberg/txt-files.tar.zip", zip_of({"txt-files.tar": tar_of(files)}))


def volume(pages, date=1856):
    rows = [
        {"date": date, "title": "A Novel", "place": float("nan"), "pg": number, "text": text, "Language_1": "English"}
        for number, text in enumerate(pages, 1)
    ]
    return gzip.compress(json_lines(rows).encode())


def session(paragraphs):
    body = "".join(f"<p>{text}</p>" for text in paragraphs)
    return f'<TEI.2><text><body><div0 type="sessionsPaper"><div1>{body}</div1></div0></body></text></TEI.2>'


def build(root, **settings):
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    return build_corpus(CorpusConfig(**settings), root / "data")


def vintage(root, *sources, **settings):
    return build(root, **{"raw": root / "raw", "sources": sources, "clean": True, "cutoff": 1930} | settings)


def rows(corpus, folder="documents"):
    return [row for path in sorted((corpus / folder).glob("*.parquet")) for row in pq.read_table(path).to_pylist()]


def texts(corpus):
    """Each work's text, its pieces joined."""
    works = {}
    for row in rows(corpus):
        name = row["id"].partition("#")[0]
        works[name] = works.get(name, "") + row["text"]
    return works


def reasons(corpus):
    return {row["id"]: row["reason"] for row in rows(corpus, "rejected")}
