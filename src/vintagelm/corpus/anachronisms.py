"""Words and years from after the cutoff, inside works from before it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from vintagelm.corpus.dating import MONTH
from vintagelm.corpus.document import Document
from vintagelm.corpus.english import frequencies
from vintagelm.corpus.search import matching

# By about the year they came into English. Words with an older sense (computer, laser, tank, plastic) are left out.
TERMS = {
    1900: "quantum theory|[Tt]elevision|Nobel [Pp]rize",
    1905: "[Aa]irplanes?|theory of relativity|hormones?",
    1912: "[Vv]itamins?|[Ii]sotopes?|atomic bombs?",
    1917: "Bolshevi(?:ks?|sm|sts?)|[Ff]irst World War",
    1921: "Soviet Union|[Ff]ascis(?:m|ts?)|Adolf Hitler|insulin",
    1928: "penicillin|[Aa]stronauts?",
    1930: "Nazi(?:s|sm| Party| Germany)|Gestapo|supermarkets?",
    1939: "World War (?:II?|One|Two|[12])|Second World War|nylon|radar|jet engines?",
    1945: "nuclear (?:weapons?|reactors?|power|energy|war|bombs?)|hydrogen bombs?|transistors?|genocide|NATO",
    1960: "computer (?:programs?|virus|science)|software|laser beams?|masers?|microwaves?|spacecraft|videotapes?|ISBN",
    1980: "[Ii]nternet|web ?sites?|databases?|floppy disks?|Wikipedia",
}
MOST_TERMS, MOST_YEARS, MOST_YEARS_IN_DOUBT = 4, 7, 2  # distinct ones; with more, later matter is all through the work
LONGEST_NOTE = 1500  # characters; a longer paragraph loses only the sentence
EDITORIAL = re.compile(
    r"(?i)\W*(?:\S+ ){0,2}(?:preface|introduct\w+|foreword|afterword|notes?(?! from)|bibliograph\w+)\b.{0,50}$"
)
COUNTED = re.compile(r"(?i)(?:[£$#§]|\b(?:nos?|pp?|vv?|ll?|lines?|verses?|pages?|art|sec|b\.c|number)\.?)\s?$|\d[,.]$")
DATED = re.compile(
    rf"(?i)(?:\b{MONTH}\.?,? (?:\d\d?(?:st|nd|rd|th|d)?[,.]? )?"
    r"|\b(?:in|since|until|till|during|year|copyright|published|edition|ed\.|a\.d\.),? |© ?)$"
)
CITED = re.compile(r"(?:[A-Z][\w.]+[”\"]?, |\b(?:of|by|from|after|before) |\b1[89]\d\d ?[-–—] ?)$")
NEVER_COUNTED = re.compile(r"(?i)(?:edition|reprint|was|is|has|his|as|this|its|thus)\b")
UNIT = re.compile(
    r"(?:feet|ft|men|foot|horse|people|infantry|cavalry|[lsd]|lbs?|cwt|square|cubic|to|B\. ?C|BCE?|\w+s)\b"
)


class Finding(NamedTuple):
    match: re.Match[str]
    certain: bool


@cache
def _pattern(cutoff: int) -> re.Pattern[str]:
    terms = [words for year, words in TERMS.items() if year >= cutoff]
    decades = [str(decade) for decade in range(cutoff // 10, 204)]
    years = f"(?P<year>(?:{'|'.join(decades)})[0-9])s?"
    return re.compile(rf"\b(?:{'|'.join([years, *terms])})\b")


def findings(text: str, cutoff: int) -> Iterator[Finding]:
    """Later terms, and numbers that are or may be later years. Sums, measures and references are neither."""
    for match in _pattern(cutoff).finditer(text):
        if not match["year"]:
            yield Finding(match, True)
            continue
        before, after = text[max(match.start() - 30, 0) : match.start()], text[match.end() : match.end() + 20]
        word = after.lstrip()
        measure = UNIT.match(word) and not NEVER_COUNTED.match(word)
        if int(match["year"]) < cutoff or COUNTED.search(before) or re.match(r"[,.]\d|[°%/]", after):
            continue
        if DATED.search(before):
            if not measure or re.search(MONTH, before[-18:]):
                yield Finding(match, True)
        elif not measure:
            round_number = int(match["year"]) % 50 == 0
            cited = CITED.search(before) and not round_number and not (word[:1].islower() and _is_rare(word))
            named = word.startswith(("edition", "reprint")) or (match[0].endswith("0s") and before.endswith("the "))
            yield Finding(match, bool(cited or named))


def _is_rare(text: str) -> bool:
    """After a year comes a word like "the" or "and"; after a count, the thing counted."""
    return frequencies().get(re.split(r"\W", text)[0], 0) < 5 * 10**8


def remove_later_matter(document: Document, cutoff: int) -> None:
    """Remove what is certainly later, note it and the remaining suspects, and reject a work that is full of it."""
    sections = [section.split("\n\n") for section in document.text.split("\n\n\n")]
    longest = max(len(document.text) // 10, min(len(document.text) // 2, 5000))
    editorial = {
        i for i, section in enumerate(sections) if EDITORIAL.match(section[0]) and sum(map(len, section)) < longest
    }
    places = [(number, index) for number, section in enumerate(sections) for index in range(len(section))]
    later, edited_later = set[str](), False
    for hit in matching([sections[number][index] for number, index in places], _pattern(cutoff)):
        number, index = places[hit]
        text = sections[number][index]
        found = list(findings(text, cutoff))
        certain = [match for match, sure in found if sure]
        whole = bool(certain) and len(text) <= LONGEST_NOTE
        document.audit += [_note(match, "removed" if sure or whole else "suspect") for match, sure in found]
        if certain:
            sections[number][index] = "" if whole else _without_sentences(text, certain)
            edited_later |= number in editorial
            later.update(match[0] for match in certain if number not in editorial or document.doubtful)
    years = [word for word in later if word[0].isdigit()]
    if len(years) > (MOST_YEARS_IN_DOUBT if document.doubtful else MOST_YEARS) or len(later) - len(years) > MOST_TERMS:
        document.reject("later matter throughout", ", ".join(sorted(later)[:12]))
        return
    if edited_later:  # any preface or note may be that editor's, not only the paragraph that gave him away
        for number in sorted(editorial):
            heading, sections[number] = sections[number][0], []
            document.audit.append({"action": "removed", "found": "a later editor's section", "context": heading[:80]})
    document.text = "\n\n".join(paragraph for section in sections for paragraph in section if paragraph)


def _note(match: re.Match[str], action: str) -> dict[str, str]:
    context = " ".join(match.string[max(match.start() - 80, 0) : match.end() + 80].split())
    return {"action": action, "found": match[0], "context": context}


def _without_sentences(text: str, matches: list[re.Match[str]]) -> str:
    kept, position = [], 0
    for match in matches:
        if match.start() >= position:
            floor = max(position, match.start() - 400)
            start = max(text.rfind(". ", floor, match.start()) + 1, text.rfind("\n", floor, match.start()), floor)
            kept.append(text[position:start])
            end = re.compile(r"[.!?](?=\s)|(?=\n)|$").search(text, match.end(), match.end() + 400)
            position = end.end() if end else match.end()
    return "".join([*kept, text[position:]]).strip()
