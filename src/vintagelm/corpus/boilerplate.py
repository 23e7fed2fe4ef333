"""What Project Gutenberg puts around a book, in every style since the 1990s."""

import re
from typing import NamedTuple

from vintagelm.corpus.search import matching

MARKER = re.compile(
    r"(?im)^[% \t]*(?:(?P<start>\*{3} ?START OF (?:TH\w+ )?(?:COPYRIGHTED )?PROJECT GUTENBERG(?:[^*]{0,300}\*{3}|.*)"
    r"|\*END\*? ?THE SMALL PRINT.*)"
    r"|(?P<last>\*{3} ?END OF (?:TH\w+ )?(?:COPYRIGHTED )?PROJECT GUTENBERG)"
    r"|\W{0,4}End of (?:th\w+ )?Project Gutenberg)"
)
# Nothing that a writer of the time could have said: Gutenberg the printer and transcribers of manuscripts stay.
EBOOK_TALK = re.compile(
    r"(?i)project\s+gutenberg|gutenberg\.(?:org|net)|https?://|www\.\w|\w@\w+\.\w|distributed\s+proofread"
    r"|\b(?:e-?texts?|e-?books?|html|ascii|unicode|utf-8|electronic\s+(?:book|edition|text|version))\b"
    r"|millennium fulcrum|internet\s+(?:archive|wiretap)|online\s+edition|digiti[sz]ed\s+by|this\s+transcriber"
    r"|(?:supplied|added|corrected)\s+by\s+the\s+transcriber"
)
CREDIT = re.compile(
    r"(?i)^\W*(?:(?:produced|prepared|scanned|proofread|proofed|typed|transcribed)\b.{0,30}\bby\s"
    r"|transcribed from the \d{4}|credits?:|special thanks)"
)


class Edition(NamedTuple):
    header: str
    body: str


def editions(text: str) -> list[Edition]:
    """The books between the markers; a file that joins several gives several. Without markers, the text is the book."""
    if not matching([text], MARKER):
        return [Edition("", text)]
    found: list[Edition] = []
    header, start, closed, unconfirmed = "", None, 0, None
    for position in _likely_lines(text):
        if not (marker := MARKER.match(text, position)):
            continue
        if marker["start"]:
            if "SMALL PRINT" in marker[0].upper() and found and start is None:  # around 2002 it came after the book
                continue
            if start is not None and (unconfirmed or position) - start > 2000:
                found.append(Edition(header, text[start : unconfirmed or position]))
                closed = unconfirmed or position
            header, start, unconfirmed = text[closed:position], marker.end(), None
        elif marker["last"]:
            if start is not None or not found:
                found.append(Edition(header, text[start or 0 : _end(position, unconfirmed)]))
            start, closed, unconfirmed = None, position, None
        else:  # "End of Project Gutenberg's ..." also closes the volumes within one book
            unconfirmed = position
    if start is not None or not found:
        found.append(Edition(header, text[start or 0 : _end(len(text), unconfirmed, 25_000)]))
    return found


def _end(position: int, unconfirmed: int | None, slack: int = 2000) -> int:
    return unconfirmed if unconfirmed and position - unconfirmed < slack else position


def _likely_lines(text: str) -> list[int]:
    starts, lowered = set(), text.encode("ascii", "replace").lower()  # one byte a character keeps the positions
    for match in re.finditer(rb"project gutenberg|small print", lowered):
        starts.add(lowered.rfind(b"\n", max(match.start() - 100, 0), match.start()) + 1)
    return sorted(starts)
