"""A lexicon, and rewriting text in it."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vintagelm.errors import require
from vintagelm.files import read_json, write_json
from vintagelm.lexicon.words import WORD, Word, analyse, capital_marks_name, straighten

VERSION = 1


class Mention(NamedTuple):
    """A word that some size of the lexicon leaves out."""

    position: int  # in the text's parts
    kind: str  # UNK or NAME
    referent: str
    rank: float  # a lexicon of more lemmas than this has the word


@dataclass(frozen=True)
class Lexicon:
    lemmas: dict[str, list[str]]  # each with its forms, the most frequent lemma first
    names: list[str]
    wordlike_names: list[str]  # like Spot: words of the dictionary that the corpus uses as names
    max_placeholders: int

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        return cls(**read_json(path, VERSION))

    def save(self, path: Path) -> None:
        write_json(path, asdict(self), VERSION)

    @property
    def placeholders(self) -> list[str]:
        return [f"<{kind}_{index + 1}>" for kind in ("UNK", "NAME") for index in range(self.max_placeholders)]

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {form: rank for rank, forms in reversed(list(enumerate(self.lemmas.values()))) for form in forms}

    @cached_property
    def _name_sets(self) -> tuple[set[str], set[str]]:
        return {name.lower() for name in self.names}, {name.lower() for name in self.wordlike_names}

    def mentions(self, parts: list[str], k: int) -> list[Mention]:
        """The words that are neither allowed names nor forms of the first `k` lemmas."""
        ranks, (allowed, wordlike) = self._ranks, self._name_sets
        outside = [
            (position, word, rank)
            for position, word in zip(range(1, len(parts), 2), map(analyse, parts[1::2]), strict=True)
            if (rank := ranks.get(word.form, math.inf)) >= k and not (word.capital and word.form in allowed)
        ]
        # What the document shows in the middle of a sentence settles the same word at the start of one.
        named = {word.form for position, word, _ in outside if word.capital and capital_marks_name(parts, position)}
        common = {word.form for _, word, _ in outside if not word.capital}

        def is_name(word: Word) -> bool:
            only_a_name = word.form not in common and (not word.known or word.form in wordlike)
            return word.capital and (word.form in named or only_a_name)

        return [
            Mention(position, "NAME", word.form, rank) if is_name(word) else Mention(position, "UNK", word.lemma, rank)
            for position, word, rank in outside
        ]

    def rewrite(self, prompt: str) -> str:
        parts = WORD.split(straighten(prompt))
        text, referents = replace(parts, self.mentions(parts, len(self.lemmas)))
        for found in referents.values():
            require(
                len(found) <= self.max_placeholders,
                f"The model has {self.max_placeholders} placeholders of each kind, and the prompt needs {len(found)}, "
                f"for {', '.join(found[:20])}. Use fewer words from outside its lexicon.",
            )
        return text


def replace(parts: list[str], mentions: list[Mention]) -> tuple[str, dict[str, list[str]]]:
    """The text with a placeholder for each mention, and the referents of each kind in the order of their indices."""
    parts = parts.copy()
    indices: dict[str, dict[str, int]] = {"UNK": {}, "NAME": {}}
    for position, kind, referent, _ in mentions:
        index = indices[kind].setdefault(referent, len(indices[kind]) + 1)
        clitics = analyse(parts[position]).clitics
        parts[position] = f"<{kind}_{index}>{clitics}"
    return "".join(parts), {kind: list(found) for kind, found in indices.items()}
