"""Counting the training split's words, and choosing a lexicon from the counts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vintagelm.errors import require
from vintagelm.lexicon.config import LexiconConfig
from vintagelm.lexicon.rewriting import Lexicon
from vintagelm.lexicon.words import PLACEHOLDER, WORD, analyse, capital_marks_name, straighten
from vintagelm.text import read_text

WORDLIKE_NAMES = 5000


@dataclass
class Census:
    written: Counter[str] = field(default_factory=Counter)
    named: Counter[str] = field(default_factory=Counter)  # with a capital in the middle of a sentence

    def add(self, other: "Census") -> None:
        self.written.update(other.written)
        self.named.update(other.named)


def take_census(texts: Iterable[str]) -> Census:
    census = Census()
    for text in texts:
        parts = WORD.split(straighten(text))
        census.written.update(parts[1::2])
        capitals = (index for index in range(1, len(parts), 2) if not parts[index].islower())
        census.named.update(parts[index] for index in capitals if capital_marks_name(parts, index))
    return census


def read_word_list(path: Path) -> list[str]:
    """Its words in lower case, whatever stands between them."""
    require(path.is_file(), f"data.lexicon.words={path} is not a file.")
    words = WORD.findall(straighten(read_text(path, megabytes=64)))
    forms = [analyse(word).form for word in words if not PLACEHOLDER.match(word)]
    require(forms, f"data.lexicon.words={path} holds no words.")
    return sorted(set(forms))


def choose_lexicon(census: Census, config: LexiconConfig, k: int, listed: list[str] | None) -> Lexicon:
    """The `k` most frequent lemmas, or the `listed` ones, with the forms that the training split has of them."""
    lower, capital, named = Counter[str](), Counter[str](), Counter[str]()
    for written, count in census.written.items():
        if not PLACEHOLDER.match(written):
            word = analyse(written)
            (capital if word.capital else lower)[word.form] += count
            named[word.form] += census.named[written] * word.capital
    names = Counter(
        {
            form: count
            for form, count in capital.items()
            if named[form] > lower[form] or not (lower[form] or analyse(form).known)
        }
    )

    counts = Counter[str]()
    forms = {word: {word} for word in listed or ()}
    for form, count in (lower + capital - names).items():
        counts[analyse(form).lemma] += count
        forms.setdefault(analyse(form).lemma, set()).add(form)
    lemmas = listed or _most_frequent(counts)[:k]
    ranked = _most_frequent(names)
    wordlike = [form for form in ranked[config.names :] if analyse(form).known][:WORDLIKE_NAMES]
    return Lexicon(
        lemmas={lemma: sorted(forms[lemma]) for lemma in lemmas},
        names=[form.capitalize() for form in ranked[: config.names]],
        wordlike_names=[form.capitalize() for form in wordlike],
        max_placeholders=config.max_placeholders,
    )


def _most_frequent(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))
