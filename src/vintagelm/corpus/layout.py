"""Hard-wrapped plain text to paragraphs, with the lines of verse and drama kept."""

import re
from itertools import pairwise

NOTE_MARK = re.compile(r"\[(?:\d{1,4}|[A-Z]|\*)\]|\{\d{1,4}[a-z]?\}")
ITALICS = re.compile(r"_(?<!__)([^_]{1,3000})_(?!_)")
VERSE_NUMBER = re.compile(r"^\d{0,3}[05] +(?=\W*[A-Z])| {3,}\d{1,4}$")
TABLE_LINE = re.compile(r"[-=]{4,}\+|\+[-=]{4,}|\|.*\||\S {3,}\S+.* {3,}\S|(?:\.\.|\. \.|  ) +[$£]?[\d,.]+$")
RUNS_ON = re.compile(r"\n[a-z]")
OPENERS = "\"'“‘_(["


def is_table(block: str) -> bool:
    if "   " not in block and "|" not in block and "+-" not in block:
        return False
    lines = [line[:200] for line in block.split("\n")]
    rows = [line for line in lines if TABLE_LINE.search(line)]
    # Verse with a number on every fifth line stays under the half.
    return 2 * len(rows) > len(lines) and (len(lines) > 2 or "|" in block or "+-" in block)


def unwrap(block: str) -> str:
    if "\n " not in block and 2 * len(RUNS_ON.findall(block)) > block.count("\n") and block.find("\n") >= 55:
        return _one_line(block)  # most paragraphs are plainly prose
    indented = block.split("\n")
    lines = [line.strip() for line in indented]
    if len(lines) > 1 and len(lines[0]) < 40 and lines[0].isupper():  # a speaker or a heading
        return f"{lines[0]}\n{_join(lines[1:], indented[1:])}"
    return _join(lines, indented)


def _one_line(text: str) -> str:
    return " ".join(text.split()) if "  " in text else text.replace("\n", " ").strip()


def _join(lines: list[str], indented: list[str]) -> str:
    if len(lines) == 1 or _is_prose(lines, indented):
        return _one_line(" ".join(lines))
    result = [VERSE_NUMBER.sub("", lines[0])]
    for before, line in pairwise(lines):
        turned_over = len(before) >= 55 and line[:1].islower()
        result.append((" " if turned_over else "\n") + VERSE_NUMBER.sub("", line))
    return re.sub("  +", " ", "".join(result))


def _is_prose(lines: list[str], indented: list[str]) -> bool:
    """Prose breaks where a line is full, mostly before a small letter. Verse breaks anywhere, before a capital."""
    breaks = len(lines) - 1
    if len({len(raw) - len(line) for raw, line in zip(indented[1:], lines[1:], strict=True)}) > 1:
        return False  # uneven indents: long lines of verse, turned over, or a list
    small = sum(line.lstrip(OPENERS)[:1].islower() for line in lines[1:]) / breaks
    width = sum(map(len, lines[:-1])) / breaks
    if (small >= 0.3 and width >= 50) or (small >= 0.6 and width >= 35):
        return not indented[1].startswith(" ") or breaks == 1 or min(map(len, lines[:-1])) >= 25
    full = (len(raw) + len(line.split(" ", 1)[0]) >= 66 for raw, line in zip(indented, lines[1:], strict=False))
    return (breaks < 3 or small > 0) and width >= 52 and all(full)


def tidy(text: str) -> str:
    """Without the marks that stand in for typography in plain text."""
    if "[" in text or "{" in text:
        text = NOTE_MARK.sub("", text)
    return (ITALICS.sub(r"\1", text) if "_" in text else text).replace("----", "——").replace("--", "—")
