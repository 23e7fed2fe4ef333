"""Whether a model's samples loop, and how much they differ from each other. Counted in words, not tokens."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from vintagelm.analysis.evaluation.models import Model
from vintagelm.inference.config import Sampling
from vintagelm.lexicon.prompts import rewrite_prompt
from vintagelm.lexicon.words import WORD, straighten

PROMPTS = ("It was", "One day", "When the", "There is")
COMPARED_WORDS = 50  # diversity falls with length, so it is measured on this much of each sample
PHRASE_WORDS = 4
LOOP_WORDS, LOOP_TIMES = 8, 3  # shorter phrases recur in sound prose


def draw_samples(model: Model, count: int) -> list[tuple[str, str]]:
    """Prompts and continuations, with the defaults of `vintagelm sample`."""
    samples = []
    for seed, opening in enumerate(PROMPTS[:count]):
        prompt = rewrite_prompt(opening, model.codec, model.folder)
        settings = Sampling(samples=len(range(seed, count, len(PROMPTS))), seed=seed)
        samples += [(prompt, text) for text in model.complete(prompt, settings)]
    return samples


def measure_variety(texts: Sequence[str]) -> dict[str, Any]:
    samples = [WORD.findall(straighten(text).lower()) for text in texts]
    phrases = [Counter(_phrases(words, PHRASE_WORDS)) for words in samples]
    recurrences = [max(Counter(_phrases(words, LOOP_WORDS)).values(), default=0) for words in samples]
    pairs = [pair for words in samples for pair in _phrases(words[:COMPARED_WORDS], 2)]
    total = sum(counts.total() for counts in phrases)
    return {
        "looping": sum(times >= LOOP_TIMES for times in recurrences) / len(samples),
        "repeated_phrases": 1 - sum(map(len, phrases)) / total if total else None,
        "distinct_pairs": len(set(pairs)) / len(pairs) if pairs else None,
        "words": sum(map(len, samples)) / len(samples),
    }


def _phrases(words: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))
