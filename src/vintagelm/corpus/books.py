"""A plain-text book to a clean, dated document."""

import re

from vintagelm.corpus.apparatus import SECTION_GAP, is_heading, without_apparatus
from vintagelm.corpus.boilerplate import Edition
from vintagelm.corpus.dating import Person, date_book
from vintagelm.corpus.document import Document
from vintagelm.corpus.layout import is_table, tidy, unwrap

ORNAMENT = re.compile(r"[\s*_=~.+|-]*")


def clean_book(document: Document, edition: Edition, people: list[Person]) -> None:
    """Sections stay two blank lines apart, for the search for later prefaces."""
    if title := re.search(r"(?m)^Title: *(.+)", edition.header):
        document.title = title[1].strip()
    if re.search(r"(?i)COPYRIGHTED Project Gutenberg", edition.header[-10_000:]):
        document.reject("copyrighted")
    if "\\documentclass" in edition.body[:20_000]:
        document.reject("not plain text", "LaTeX source")
    if document.year is None:
        document.year, document.evidence, document.doubtful = date_book(edition, people)
    if document.reason:
        return
    paragraphs = []
    for gap, block in without_apparatus(edition.body):
        if not ORNAMENT.fullmatch(block) and not is_table(block) and (text := tidy(unwrap(block)).strip()):
            opens_section = gap >= SECTION_GAP or (len(text) < 100 and is_heading(text) and not text.isupper())
            paragraphs += ["\n\n\n" if opens_section else "\n\n", text]
    document.text = "".join(paragraphs[1:])
