"""English text as words: stems, clitics, lemmas, capitals and the starts of sentences."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vintagelm.corpus.document import boundary
from vintagelm.corpus.english import frequencies

PLACEHOLDER = re.compile(r"<(?:UNK|NAME)_\d+>")
CLITIC = r"(?i:n't|'s|'re|'ve|'ll|'d|'m){1,3}"
WORD = re.compile(rf"([^\W_]+(?:'[^\W_]+)*|{PLACEHOLDER.pattern}(?:{CLITIC}\b)?)")
CLITICS = re.compile(rf"{CLITIC}$|(?<=^can)not$", re.IGNORECASE)
NEGATED = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}  # what is left of them before "n't"
TITLES = {"mr", "mrs", "ms", "dr", "st", "messrs"}  # their full stop ends no sentence
NEVER_NAMES = {"i", "o", *TITLES}
# A quotation mark straight before the word, a paragraph, or the end of a sentence. Books wrap lines mid-sentence.
OPENING = re.compile(r"""[.!?:…]|\n\s*\n|["'(\[]$""")
AFTER_NO_TITLE = "".join(rf"(?<!\b{title}\.)" for title in TITLES)
SENTENCE_END = re.compile(rf"""[.!?]{AFTER_NO_TITLE}["')”’]*\s+|\n\n""", re.IGNORECASE)
STRAIGHT = {"‘": "'", "’": "'", "ʼ": "'", "“": '"', "”": '"', "„": '"'}


class Word(NamedTuple):
    form: str  # in lower case, without its clitics
    clitics: str
    lemma: str
    capital: bool
    shouted: bool  # all in capitals, which says nothing about names
    known: bool  # to the dictionary


def straighten(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        for curly, straight in STRAIGHT.items():
            text = text.replace(curly, straight)
    return text


@lru_cache(maxsize=1 << 18)
def analyse(written: str) -> Word:
    ending = CLITICS.search(written, 1)
    stem, clitics = (written[: ending.start()], ending[0]) if ending else (written, "")
    if PLACEHOLDER.fullmatch(stem):
        return Word(stem, clitics, stem, stem.startswith("<NAME"), shouted=False, known=False)
    form = stem.lower()
    if clitics.lower().startswith("n't"):
        form = NEGATED.get(form, form)
    capital = stem[0].isupper() and form not in NEVER_NAMES
    known = form in frequencies() or len(form) <= 3  # it lacks "oh", "ok" and "hmm"
    return Word(form, clitics, lemma_of(form), capital, stem.isupper(), known)


def lemma_of(form: str) -> str:
    """A form has one lemma wherever it stands: of several, the commonest in English."""
    from lemminflect import getAllLemmas

    lemmas = {lemma for each in getAllLemmas(form).values() for lemma in each}
    lemmas -= {f"{lemma}s" for lemma in lemmas}  # "things" is listed as a lemma of its own
    return max(sorted(lemmas), key=lambda lemma: frequencies().get(lemma, 0), default=form)


def capital_marks_name(parts: list[str], index: int) -> bool:
    """Whether the capital of `parts[index]` has no other explanation. `parts` is a `WORD.split`: gap, word, gap..."""
    if index == 1 or analyse(parts[index]).shouted:
        return False
    gap = parts[index - 1]
    return gap == " " or not OPENING.search(gap) or (gap.strip() == "." and parts[index - 2].lower() in TITLES)


def passages(text: str, limit: int) -> Iterator[str]:
    """Runs of whole sentences, of at most `limit` characters. Only a longer sentence is cut, between words."""
    start = 0
    while start < len(text):
        end = start + limit
        if end < len(text):
            ends = [match.end() for match in SENTENCE_END.finditer(text, start, end)]
            end = ends[-1] if ends else boundary(text, start, end)
        if passage := text[start:end].strip():
            yield passage
        start = end
