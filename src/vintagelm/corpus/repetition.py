"""The loops that a language model falls into when it corrects or transcribes a page."""

import re

SHORTEST_LOOP = 100  # characters, not counting the first copy
MOST_REFRAINS = 4  # a song may give one line this often in a row
STUTTER = re.compile(r"(\S{1,12}?)\1{30,}")


def remove_loops(text: str) -> str:
    """Keep one copy of whatever is repeated back to back at length. Refrains and formulas have text between them."""
    spaced = re.findall(r"\s*\S+", text)
    words = text.split()
    last_seen: dict[tuple[str, ...], int] = {}
    compared_to: dict[int, int] = {}  # by period, so that no stretch is compared twice
    resume = 0
    for index, phrase in enumerate(zip(words, words[1:], words[2:], strict=False)):
        period = index - last_seen.get(phrase, index)
        last_seen[phrase] = index
        if not period or index < resume or index < compared_to.get(period, 0):
            continue
        end = index
        while end < len(words) and words[end] == words[end - period]:
            end += 1
        compared_to[period] = end
        if repeats := (end - index) // period:
            length = sum(map(len, spaced[index : index + period]))
            if repeats * length >= SHORTEST_LOOP and (repeats >= MOST_REFRAINS or length >= SHORTEST_LOOP):
                # A loop that ran until the model was stopped ends in a broken copy.
                cut_off = end >= len(words) - 1 and words[len(words) - 1 - period].startswith(words[-1])
                resume = len(words) if cut_off else index + repeats * period
                spaced[index:resume] = [""] * (resume - index)
    return "".join(STUTTER.sub(r"\1", word) if len(word) > 30 else word for word in spaced)
