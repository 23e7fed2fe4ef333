"""The parts of a book that are not its text: notes, lists and captions.

A heading never decides alone. A list goes only as far as its entries look like entries, so the text after it stays.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from vintagelm.corpus.boilerplate import CREDIT, EBOOK_TALK
from vintagelm.corpus.search import matching

SECTION_GAP = 3  # blank lines
TAG = r"\[_?(?:Illustration|Footnote|Sidenote|Transcriber|Picture|Music|Decoration|Blank [Pp]age|Pg\.? ?\d|Page \d)"
INSERT = re.compile(TAG + r"(?:(?:[^\[\]]{1,6000}+|\[[^\[\]]{0,2000}+\]){0,60}+\]|(?:.|\n(?!\n)){0,2000})", re.I)
EMPTY_NOTE = "[0000]"
ASIDE = re.compile(r"\([^()]{0,200}--Transcriber\)")
DIVISION = re.compile(r"(?i)\W*(?:chapter|book|part|canto|act|stave|letter|volume|appendix|preface|introduction)\b")
NOTE = re.compile(r"^\s*(\[(?:\d{1,4}|[A-Z])\]|\{\d{1,4}[a-z]?\}|\(\*\d+\))\s+\S")
PAGE_NUMBERS = re.compile(r"[,;.]\s+\d{1,4}\b|\s\d{1,4}\.?$|\b_?See[ _]|[,(] ?_?see[ _]")
LISTED = re.compile(
    r"(?i)^\W*(?:chap|book\b|part\b|canto|act\b|stave|letter\b|(?-i:[IVXLC]+)\b[.:\s]|\d+[.:\s])|\s[\divx]+\W?$"
)
DEFINITION = re.compile(r"^[^\n]{1,50}?(?:[,:.=(—]|--)")
TRANSCRIPTION = re.compile(
    r"(?i)\b(?:italic|spell|typo|punctuat|hyphen|capitali[sz]|footnote|ligature|symbol|transcri|correct|chang"
    r"|original|retain|page|p\.|edition|text\b|margin)|[=-]>"
)


class Block(NamedTuple):
    gap: int  # blank lines before it
    text: str


def split_blocks(text: str) -> list[Block]:
    text = text.replace("\xa0", " ")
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


def opens_section(block: Block) -> bool:
    return block.gap >= SECTION_GAP or (len(block.text) < 100 and bool(DIVISION.match(block.text)))


def _is_contents(text: str) -> bool:
    lines = [line.strip() for line in text.split("\n")]
    listed = sum(line.isupper() or bool(LISTED.search(line[:200])) for line in lines)
    summary = len(re.findall(r"(?:--|—)\s?[A-Z]", text)) >= len(lines) > 1
    # A stanza or a paragraph has lines that run on; a list of titles has hardly any.
    running_on = sum(len(line) > 100 or line.endswith((",", ";")) or line[:1].islower() for line in lines)
    titles = 10 * running_on <= len(lines) and not 1 < len(lines) < 8
    return (2 * listed >= len(lines) and len(text) < 200 * len(lines)) or summary or titles


def _contents_end(blocks: list[Block], start: int) -> int:
    first = ""
    for index in range(start + 1, len(blocks)):
        gap, text = blocks[index]
        title = re.sub(r"[\W_]+", " ", text.strip().split("\n")[0]).strip().lower()
        begun = first or "\n" in blocks[start].text
        if (begun and gap >= SECTION_GAP) or f"{first} ".startswith(f"{title} "):  # or the first chapter, again
            return index
        around = [block.text for block in blocks[index - 1 : index + 2 : 2]]
        argument = len(text) < 1200 and len(around) == 2 and all(map(DIVISION.match, around))  # of a listed chapter
        if not _is_contents(text) and not argument:
            # The heading and short lines just before this were the start of the text.
            last = range(index, max(index - 5, start + 1), -1)
            breaks = [i for i in last if blocks[i].gap > 1] or [i for i in last if is_heading(blocks[i].text)]
            return breaks[0] if breaks else index
        first = first or title
    return start


def _index_end(blocks: list[Block], start: int) -> int:
    end = start + 1
    for index in range(end, len(blocks)):
        text = blocks[index].text.strip()
        if 80 * len(PAGE_NUMBERS.findall(text)) >= len(text) and not (is_heading(text) and DIVISION.match(text)):
            end = index + 1
        elif index - end > 2 or len(text) > 300 or (len(text) > 4 and opens_section(blocks[index]) and end > start + 1):
            break
    return end


def _entries_end(blocks: list[Block], start: int, entry: re.Pattern[str], patience: int, loose: bool = False) -> int:
    """The end of entries with at most `patience` other blocks between them.

    Prose can match a `loose` pattern, so then the entries must go on to the end of the section.
    """
    end = start + 1
    if loose and len(blocks[start].text.strip("*=-_ \n")) > 70:  # the whole note is in the block of its heading
        return end
    for index in range(end, len(blocks)):
        if is_heading(blocks[index].text) or (blocks[index].gap >= SECTION_GAP and index > start + 1):
            break
        if index - end > patience:
            return min(end, start + 2) if loose else end
        if entry.search(blocks[index].text):
            end = index + 1
    return end


# A heading, and what finds the end of its section.
SECTIONS: dict[str, Callable[[list[Block], int], int]] = {
    r"(?:table of )?contents(?: of [^\n]{1,30})?|(?:list of )?(?:illustrations|engravings|plates|maps)": _contents_end,
    r"(?:general |alphabetical |analytical )?index(?: (?:of|to) [^\n]{1,30})?": _index_end,
    r"glossary(?: of [^\n]{1,30})?": partial(_entries_end, entry=DEFINITION, patience=2, loose=True),
    r"(?:foot-?|end-?)?notes|foot-?note": partial(_entries_end, entry=NOTE, patience=12),
    r"(?:original )?(?:transcriber|preparer|poster)\W{0,2}s?\W? (?:note|comment|change|amendment)[^\n]*"
    r"|[^\n]{0,50}\b(?:e-?text|online edition)": partial(_entries_end, entry=TRANSCRIPTION, patience=3, loose=True),
}


def _stand_in(insert: re.Match[str]) -> str:
    """A footnote on its own leaves an empty note, which shows how far a list of notes reaches."""
    alone = insert.string.endswith("\n\n", 0, insert.start())
    alone &= insert.string.startswith("\n\n", insert.end())
    return f"{EMPTY_NOTE} ." if alone and insert[0].startswith("[Footnote") else ""


def without_apparatus(text: str) -> list[Block]:
    blocks = split_blocks(ASIDE.sub("", INSERT.sub(_stand_in, text)))
    texts = [block.text for block in blocks]
    dropped: set[int] = set()
    for heading, find_end in SECTIONS.items():
        end = 0
        for start in matching(texts, re.compile(rf"(?i)^\W*_?(?:{heading})[^\w\n]*_?(?:\n|$)")):
            if start >= end:
                end = find_end(blocks, start)
                size = sum(len(block.text) for block in blocks[start:end])
                # Any longer, and it is the book itself: a dictionary, or a text under its own title.
                if size < max(len(text) // 4, 20_000) and (end > start + 1 or len(blocks[start].text) < 5000):
                    dropped.update(range(start, end))
    dropped.update(index for index in matching(texts[:12], CREDIT) if len(blocks[index].text) < 400)
    # "[3] Text" is a note if the book has referred to it, and otherwise a numbered paragraph.
    cited = {EMPTY_NOTE, *re.findall(r"\[(?<=\S\[)\w{1,4}\]|\{(?<=\S\{)\w{1,5}\}", text)}
    dropped.update(i for i in matching(texts, NOTE) if (note := NOTE.match(blocks[i].text)) and note[1] in cited)
    for index in matching(texts, EBOOK_TALK):
        if len(blocks[index].text) < 2000:
            dropped.add(index)
        else:  # perhaps a whole book without blank lines
            lines = [line for line in blocks[index].text.split("\n") if not EBOOK_TALK.search(line)]
            blocks[index] = blocks[index]._replace(text="\n".join(lines))
    kept, gap = [], 0
    for index, block in enumerate(blocks):
        gap = max(gap, block.gap)
        if index not in dropped:
            kept.append(Block(gap, block.text))
            gap = 0
    return kept
