"""The parts of a book that are not its text: notes, lists and captions.

A heading never decides alone. A list goes only as far as its entries look like entries, so the text after it stays.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from vintagelm.corpus.boilerplate import CREDIT, EBOOK_TALK
from vintagelm.corpus.search import matching

SECTION_GAP = 3  # blank lines
TAG = r"\[_?(?:Illustration|Footnote|Sidenote|Transcriber|Picture|Music|Decoration|Blank [Pp]age|Pg\.? ?\d|Page \d)"
INSERT = re.compile(TAG + r"(?:(?:[^\[\]]{1,6000}+|\[[^\[\]]{0,2000}+\]){0,30}+\]|(?:.|\n(?!\n)){0,2000})", re.I)
ASIDE = re.compile(r"\([^()]{0,200}--Transcriber\)")
DIVISION = re.compile(r"(?i)\W*(?:chapter|book|part|canto|act|stave|letter|volume|appendix|preface|introduction)\b")
NOTE = re.compile(r"^\s*(\[(?:\d{1,4}|[A-Z])\]|\{\d{1,4}[a-z]?\}|\(\*\d+\))\s+\S")
PAGE_NUMBERS = re.compile(r"[,;.]\s+\d{1,4}\b|\s\d{1,4}\.?$|\b_?[Ss]ee\b")
LISTED = re.compile(
    r"(?i)^\W*(?:chap|book\b|part\b|canto|act\b|stave|letter\b|(?-i:[IVXLC]+)\b[.:\s]|\d+[.:\s])|\s[\divx]+\W?$"
)
DEFINITION = re.compile(r"[^\n]{1,50}?(?:[,:.=(—]|--)")
TRANSCRIPTION = re.compile(
    r"(?i)\b(?:italic|spell|typo|punctuat|hyphen|capitali[sz]|footnote|ligature|symbol|transcri|correct|chang"
    r"|original|retain|page|p\.|edition|text\b|margin)|[=-]>"
)


class Block(NamedTuple):
    gap: int  # blank lines before it
    text: str


def split_blocks(text: str) -> list[Block]:
    if " \n" in text or "\t\n" in text:
        text = "\n".join(line.rstrip() for line in text.split("\n"))
    blocks, gap = [], SECTION_GAP
    for piece in text.split("\n\n"):
        block = piece.strip("\n")
        gap += piece.startswith("\n")
        if block.strip():
            # Lines too long to have been wrapped are paragraphs already.
            unwrapped = len(block) > 160 * (block.count("\n") + 1)
            for paragraph in block.split("\n") if unwrapped else [block]:
                blocks.append(Block(gap, paragraph))
                gap = 1
        else:
            gap += 2
    return blocks


def is_heading(text: str) -> bool:
    text = text.strip()
    return 4 < len(text) < 100 and (text.isupper() or bool(DIVISION.match(text)))


def _is_contents(text: str) -> bool:
    lines = [line.strip() for line in text.split("\n")]
    if len(lines) == 1:
        return len(lines[0]) < 100 and (not lines[0].endswith((",", "”", '"')) or bool(LISTED.search(lines[0])))
    listed = sum(line.isupper() or bool(LISTED.search(line[:200])) for line in lines)
    titles = all(line[:1].isupper() and len(line) < 70 for line in lines) and not re.search(r"(?m)[,;]$", text)
    summary = text.count("--") + text.count("—") >= len(lines) and lines[-1].rstrip(".")[-1:].isdigit()
    return 2 * listed >= len(lines) or summary or (titles and len(lines) > 7)


class Section(NamedTuple):
    heading: str
    is_entry: Callable[[str], object]
    patience: int  # blocks that may lie between two entries
    spans_headings: bool = False


CONTENTS = Section(
    r"(?:table of )?contents(?: of [^\n]{1,30})?|(?:list of )?(?:illustrations|engravings|plates|maps)",
    _is_contents,
    1,
    True,
)
SECTIONS = [
    CONTENTS,
    Section(
        r"(?:general |alphabetical |analytical )?index(?: (?:of|to) [^\n]{1,30})?",
        lambda text: _is_index(text),
        3,
        True,
    ),
    Section(r"glossary(?: of [^\n]{1,30})?", DEFINITION.match, 2),
    Section(r"(?:foot-?|end-?)?notes|foot-?note", NOTE.match, 12),
    Section(
        r"(?:original )?(?:transcriber|preparer|poster)\W{0,2}s?\W? (?:note|comment|change|amendment)[^\n]*"
        r"|[^\n]{0,50}\b(?:e-?text|online edition)",
        TRANSCRIPTION.search,
        2,
    ),
]
HEADINGS = [re.compile(rf"(?i)^[^\w\n]*_?(?:{section.heading})[^\w\n]*_?(?:\n|$)") for section in SECTIONS]


def _is_index(text: str) -> bool:
    return 80 * len(PAGE_NUMBERS.findall(text)) >= len(text.strip()) and not DIVISION.match(text)


def without_apparatus(text: str) -> list[Block]:
    blocks = split_blocks(ASIDE.sub("", INSERT.sub("", text)))
    texts = pa.array([block.text for block in blocks], pa.large_string())
    dropped: set[int] = set()
    for section, heading in zip(SECTIONS, HEADINGS, strict=True):
        for start in matching(texts, heading):
            if start not in dropped:
                dropped.update(range(start, _section_end(blocks, start, section, max(len(text) // 6, 20_000))))
    dropped.update(index for index in matching(texts[:12], CREDIT) if len(blocks[index].text) < 400)
    # "[3] Text" is a note if the book has referred to it, and otherwise a numbered paragraph.
    cited = set(re.findall(r"\[(?<=\S\[)\w{1,4}\]|\{(?<=\S\{)\w{1,5}\}", text))
    dropped.update(i for i in matching(texts, NOTE) if (note := NOTE.match(blocks[i].text)) and note[1] in cited)
    for index in matching(texts, EBOOK_TALK):
        gap, block = blocks[index]
        if len(block) < 2000:
            dropped.add(index)
        else:
            blocks[index] = Block(gap, "\n".join(line for line in block.split("\n") if not EBOOK_TALK.search(line)))
    kept, gap = [], 0
    for index, block in enumerate(blocks):
        gap = max(gap, block.gap)
        if index not in dropped:
            kept.append(Block(gap, block.text))
            gap = 0
    return kept


def _section_end(blocks: list[Block], start: int, section: Section, longest: int) -> int:
    end, size, first = start + 1, 0, ""
    has_entries = "\n" in blocks[start].text or len(blocks[start].text) > 60
    for index in range(start + 1, len(blocks)):
        gap, text = blocks[index]
        size += len(text)
        entry = section.is_entry(text)
        if index - end > section.patience or (is_heading(text) and not section.spans_headings):
            break
        if (
            gap >= SECTION_GAP
            and (has_entries or end > start + 1)
            and (section is CONTENTS or not section.spans_headings)
        ):
            break
        if section is CONTENTS:
            title = re.sub(r"[\W_]+", " ", text.strip().split("\n")[0]).strip().lower()
            if first and f"{first} ".startswith(f"{title} "):  # the first chapter, again
                break
            first = first or title
        if size > longest:  # the book itself is a glossary or an index
            return start
        if entry:
            end = index + 1
    return end
