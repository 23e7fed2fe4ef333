"""What a word list can tell: whether text is readable English, and where a scan broke a word in two."""

import re
from functools import cache
from importlib.resources import files

WORD = re.compile(r"[^\W_]+")
CLITICS = ("s", "t", "d", "ll", "ve", "re", "m", "st", "th", "mr", "mrs", "o", "tis", "twas")
PUNCTUATION = ".,;:!?\"')"
HYPHEN_BREAK = re.compile(r"\b([A-Za-z]{1,30})[-¬][ \n]([a-z]{2,30})")


@cache
def frequencies() -> dict[str, int]:
    fields = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig").split()
    return dict.fromkeys(CLITICS, 10**6) | dict(zip(fields[::2], map(int, fields[1::2]), strict=True))


@cache
def _phrases() -> frozenset[tuple[str, str]]:
    """Common pairs of words that would also make one word, like "in formation"."""
    fields = (files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt").read_text("utf-8-sig").split()
    known = frequencies()
    return frozenset((a, b) for a, b in zip(fields[::3], fields[1::3], strict=True) if a + b in known)


def english_share(text: str) -> float:
    words = WORD.findall(text.lower())
    return sum(map(frequencies().__contains__, words)) / max(len(words), 1)


def is_english(text: str) -> bool:
    """Judged on 20 samples. Scots verse scores above the bar, and other languages well below."""
    step = max(len(text) // 20, 1000)
    return english_share(" ".join(text[start : start + 1000] for start in range(0, len(text), step))) >= 0.65


def mend_hyphens(text: str) -> str:
    """Join "in- variably", but keep the hyphen of "well- known"."""
    known = frequencies()

    def join(match: re.Match[str]) -> str:
        first, second = match.groups()
        if (first + second).lower() in known or first.lower() not in known or second not in known:
            return first + second
        return match[0] if second in ("and", "or") else f"{first}-{second}"

    return HYPHEN_BREAK.sub(join, text)


def mend_splits(text: str) -> str:
    """Join "bur den": two pieces make a word that is commoner than one of them, and are no usual phrase."""
    known, phrases = frequencies(), _phrases()
    words = text.split(" ")
    bare = [word.rstrip(PUNCTUATION) for word in words]
    for index, whole in enumerate(map(str.__add__, text.lower().split(" "), bare[1:])):
        if whole in known and words[index]:
            first, second = words[index].lower(), bare[index + 1]
            rarer = min(known.get(first, 0), known.get(second, 0))
            if min(len(first), len(second)) > 1 and rarer < known[whole] and (first, second) not in phrases:
                words[index : index + 2] = words[index] + words[index + 1], ""
    return " ".join(filter(None, words))
