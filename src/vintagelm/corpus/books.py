"""A plain-text book to a clean, dated document."""

import re

from vintagelm.corpus.apparatus import opens_section, without_apparatus
from vintagelm.corpus.boilerplate import Edition
from vintagelm.corpus.dating import Person, date_book
from vintagelm.corpus.document import Document
from vintagelm.corpus.layout import is_table, tidy, unwrap

ORNAMENT = re.compile(r"[\s*_=~.+|-]*")


def clean_book(document: Document, edition: Edition, people: list[Person], cutoff: int | None) -> None:
    """Sections stay two blank lines apart, for the search for later prefaces."""
    if title := re.search(r"(?m)^Title: *(.+)", edition.header):
        document.title = title[1].strip()
    if re.search(r"(?i)COPYRIGHTED Project Gutenberg", edition.header[-10_000:]):
        document.reject("copyrighted")
    if "\\documentclass" in edition.body[:20_000] or edition.body.count("\\begin{") > 20:
        document.reject("not plain text", "LaTeX source")
    if document.year is None:
        document.year, document.evidence, last_death = date_book(edition, people)
        document.doubtful = last_death is None or last_death >= (cutoff or 0)
    if document.reason:
        return
    paragraphs, opens = [], False
    for block in without_apparatus(edition.body):
        opens |= opens_section(block)
        if (
            not ORNAMENT.fullmatch(block.text)
            and not is_table(block.text)
            and (text := tidy(unwrap(block.text)).strip())
        ):
            paragraphs += ["\n\n\n" if opens else "\n\n", text]
            opens = False
    document.text = "".join(paragraphs[1:])
