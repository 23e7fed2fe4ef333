"""What passes between the steps of a build."""

import re
from dataclasses import dataclass, field
from typing import Any

import xxhash

YEAR = r"(?:1\d|20)\d\d"


@dataclass
class Record:
    """A piece of an archive, as it was read. `size` is about how many bytes of text it holds."""

    name: str
    content: Any
    size: int

    def __post_init__(self) -> None:
        self.name = self.name.encode(errors="backslashreplace").decode()  # a file's name may not be UTF-8


@dataclass
class Document:
    """A work on its way through cleaning. `year` is the latest year in which it can have been written."""

    name: str
    text: str
    title: str = ""
    year: int | None = None
    evidence: str = ""  # for the year
    doubtful: bool = False  # the year rests on front matter alone, so later years in the text overturn it
    reason: str | None = None  # why it was rejected, one of a few phrases that the data card counts
    detail: str = ""
    audit: list[dict[str, str]] = field(default_factory=list)
    characters_in: int = field(init=False)
    key: int = field(init=False)  # of the text before cleaning, so that no name or setting moves it across the split

    def __post_init__(self) -> None:
        self.characters_in = len(self.text)
        self.key = xxhash.xxh3_64_intdigest(self.text.encode())

    def reject(self, reason: str, detail: str = "") -> None:
        """The first reason stands."""
        if self.reason is None:
            self.reason, self.detail = reason, detail


def damaged(name: str, error: Exception) -> Document:
    """What stands for a record that could not be read, so that it is reported and counted."""
    return Document(name, "", reason="damaged", detail=str(error))


def year_in(date: object) -> int | None:
    """The year of 1856, "1856-03-01", "18560301", "3/1/1856" or a date object. "1850-1856" counts by its end."""
    match = re.search(rf"(?<!\d)({YEAR})(?:\s*(?:[-–/]|to)\s*({YEAR}))?", str(date))
    return max(map(int, filter(None, match.groups()))) if match else None


def boundary(text: str, start: int, end: int) -> int:
    """Where to cut `text[start:end]`: after the last paragraph, line or word in its second half, or else at `end`."""
    for separator in ("\n\n", "\n", " "):
        found = text.rfind(separator, (start + end) // 2, end)
        if found >= 0:
            return found + len(separator)
    return end


def pieces(text: str, limit: int) -> list[str]:
    """`text` in pieces of at most `limit` characters, which join to give it back."""
    result, start = [], 0
    while len(text) - start > limit:
        end = boundary(text, start, start + limit)
        result.append(text[start:end])
        start = end
    return [*result, text[start:]]
