"""Scanned pages to running text."""

import re
from collections import Counter

from vintagelm.corpus.document import Document
from vintagelm.corpus.english import english_share, mend_hyphens, mend_splits
from vintagelm.corpus.layout import unwrap
from vintagelm.corpus.repetition import remove_loops

READABLE = 0.8  # the share of a page's words that must be English
HEAD_WORDS = 10
SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[,;:!?)]|\.(?! ?[.\d]))")
PRINTERS_MARK = re.compile(r"( [VT]OL\. \w{1,4}\.?( [a-z])?)?( \d? ?[B-HK-NP-Z] ?\d?)?$")
DIVISION = re.compile(r"(CHAPTER|BOOK|PART|CANTO|ACT|SCENE|LETTER)\b")


def join_pages(document: Document, pages: dict[int, str]) -> None:
    """Set the text from pages that are keyed by their place in the scan and have lost their line breaks."""
    bodies = _without_furniture({place: text.split() for place, text in sorted(pages.items())})
    kept = [body if english_share(mend_hyphens(body)) >= READABLE else "\n\n" for body in bodies if body]
    runs = [run.strip() for run in " ".join(kept).split("\n\n")]
    mended = [SPACE_BEFORE_PUNCTUATION.sub("", mend_splits(mend_hyphens(run))) for run in runs]
    _keep(document, mended, len(document.text))


def clean_newspaper(document: Document, boxes: list[str]) -> None:
    """Set the text from what a language model made of a page or of its boxes."""
    text = "\n\n".join(remove_loops(box.replace("\r\n", "\n")) for box in boxes)
    paragraphs = [mend_hyphens(paragraph.strip()) for paragraph in text.split("\n\n")]
    # Headings and other short paragraphs have too few words to judge.
    _keep(document, [unwrap(p) for p in paragraphs if len(p) < 120 or english_share(p) >= READABLE], len(text))


def _keep(document: Document, paragraphs: list[str], characters: int) -> None:
    """Where most of a document is unreadable, the rest is fragments."""
    text = "\n\n".join(filter(None, paragraphs))
    if len(text) < 0.3 * characters:
        document.reject("unreadable", f"{len(text) / characters:.0%} of it reads as English")
    else:
        document.text = text


def _without_furniture(pages: dict[int, list[str]]) -> list[str]:
    """Pages without their numbers, running heads and printer's marks."""
    offsets = {
        place: {int(w) - place for w in words[:HEAD_WORDS] + words[-1:] if _is_number(w)}
        for place, words in pages.items()
    }
    openings = {place: _openings(words) for place, words in pages.items()}
    counts = Counter(key for keys in openings.values() for key in keys)
    bodies = []
    for place, words in pages.items():
        # A page number is one that goes up in step with those of the pages around it.
        nearby = set().union(*(offsets.get(place + step, ()) for step in (-3, -2, -1, 1, 2, 3)))
        numbers = {str(place + offset) for offset in offsets[place] & nearby}
        start = _head_length(words, numbers, {end for key, end in openings[place].items() if counts[key] >= 3})
        start += bool(start) and words[start : start + 1] == ["chap."]
        body = " ".join(words[start : -1 if words and words[-1] in numbers else None])
        bodies.append(body[:-20] + PRINTERS_MARK.sub("", body[-20:], count=1))
    return bodies


def _is_number(word: str) -> bool:
    return word.isdecimal() and len(word) <= 4


def _openings(words: list[str]) -> dict[str, int]:
    """The ways a page may begin with a head: its letters so far, and how many words they take."""
    keys: dict[str, int] = {}
    letters = ""
    for end, word in enumerate(words[:HEAD_WORDS], 1):
        letters += "".join(filter(str.isalpha, word))
        if len(letters) >= 4 and not _is_number(word) and word not in ("I", "A", "O"):
            keys.setdefault(letters.lower(), end)
    return keys


def _head_length(words: list[str], numbers: set[str], recurring: set[int]) -> int:
    opening = words[:HEAD_WORDS]
    start = next((index + 1 for index, word in enumerate(opening) if word in numbers), 0)
    before = "".join(opening[: max(start - 1, 0)])
    if before:
        if start - 1 in recurring or 2 * sum(map(str.isupper, before)) > sum(map(str.islower, before)):
            return start
        start = 0
    first = start or int(bool(opening) and _is_number(opening[0]))  # perhaps a misread page number
    if DIVISION.match(" ".join(opening[first:])):
        return start
    for end in range(first + 1, len(opening) + 1):
        head, closed = " ".join(opening[first:end]), opening[end - 1].endswith(".")
        if head.isupper():
            if end in recurring or (start and closed and len(head) > 5):
                start = end
        elif any(map(str.isalpha, head)) and not (head.istitle() and not closed):
            return end if first and closed and end in recurring and head.istitle() and len(head) > 7 else start
        if closed and start == end:
            break
    return start + (start > first == 0 and start < len(opening) and _is_number(opening[start]))
