"""The sources of text. Each has a module here with two functions:

`read(files, config)` streams `Record`s and does as little as it can, since one process runs it for all workers;
`parse(record, config)` runs in a worker and turns a record into `Document`s.
"""

from dataclasses import dataclass

OWN = "own"
ARCHIVE = r"\.(zip|tar|tgz|gz|bz2|xz|zst)"


@dataclass(frozen=True)
class Source:
    licence: str
    files: tuple[str, ...] = ()  # patterns, each of which some file in the source's folder must match
    commercial: bool = True
    scanned: bool = False  # of two editions, a transcription is kept before a scan


SOURCES = {
    "gutenberg": Source("public domain in the USA", (r"pg_catalog\.csv(\.gz)?", rf"txt-files.*{ARCHIVE}")),
    "blbooks": Source("CC0 1.0", (rf".*({ARCHIVE}|\.jsonl)",), scanned=True),
    "pleias": Source("CC0 1.0", (r"(?!gallica_|german_|italian_).*\.parquet",), scanned=True),
    "oldbailey": Source("CC BY-NC-SA 4.0", (rf"(?!OBC2POS).*({ARCHIVE}|\.xml)",), commercial=False),
    "ncse": Source("CC BY 4.0", (rf".*({ARCHIVE}|\.parquet)",), scanned=True),
    "pydoc": Source("PSF License 2"),
    OWN: Source("your own terms"),
}
