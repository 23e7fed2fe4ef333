"""The settings of the lexicon stage: the `data.lexicon` node of the configuration."""

from dataclasses import dataclass
from typing import Literal

from vintagelm.errors import require, require_positive

LEXICON, STATS = "lexicon.json", "stats.json"
MOST_PLACEHOLDERS = 100  # each index costs four tokens of the vocabulary


@dataclass(frozen=True, kw_only=True)
class LexiconConfig:
    k: int = 300  # the most frequent lemmas are allowed...
    words: str | None = None  # ...or else the words in this file
    names: int = 50
    max_placeholders: int = 8
    count: Literal["occurrences", "distinct"] = "occurrences"
    whole_characters: int = 5000  # a longer document is constrained by passage
    passage_characters: int = 1000

    def __post_init__(self) -> None:
        require_positive(self, "data.lexicon", "k", "whole_characters", "passage_characters")
        require(self.names >= 0, "data.lexicon.names cannot be negative.")
        require(
            0 <= self.max_placeholders <= MOST_PLACEHOLDERS,
            f"data.lexicon.max_placeholders must be from 0 to {MOST_PLACEHOLDERS}, not {self.max_placeholders}.",
        )
