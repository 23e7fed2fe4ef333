"""When a book was written, from its people and its front matter."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from vintagelm.corpus.apparatus import DIVISION, is_heading, split_blocks
from vintagelm.corpus.boilerplate import CREDIT, EBOOK_TALK, Edition

WORDLESS_ROLES = {"illustrator", "photographer", "engraver", "artist", "performer", "printer", "publisher", "dedicatee"}
LONGEST_LIFE, LONGEST_CAREER, YOUNGEST_AUTHOR = 100, 70, 15
FRONT_MATTER, TITLE_PAGES, LONGEST_NOTICE = 15_000, 2500, 700  # characters
DATE = r"(?:(?:ca\.|approximately) )?(\d{1,4})(?:\?| or \d+)?( BCE?| B\.C\.)?\??(?: CE| A\.D\.)?"
LIFE = re.compile(rf"(?:^|, )(active |fl\. )?(?:{DATE})?(-)?(?:{DATE})?$")
CENTURY = re.compile(r"(\d{1,2})(?:st|nd|rd|th) cent(?:ury|\.)( BCE?| B\.C\.)?$")
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sept?(?:ember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
YEAR = re.compile(r"\b(?:1[4-9]\d\d|20[0-3]\d)\b|\bM\.?[DC][DCLXVI.]{2,14}\b")
COPYRIGHT = re.compile(r"(?i)copyright|©")
IMPRINT = re.compile(
    rf"(?im)^\W*(?:{YEAR.pattern})\W*$"  # alone on a line
    r"|\bby .{3,50}[\[(]\d{4}[\])]$|^[A-Z][A-Z ]{2,20}: .{0,60}\d{4}\.?$"  # after the author, or the place
    r"|copyright|©|\b(?:published|(?:re)?printed|printing|impression|edition|act of congress)\b"
)
DATELINE = re.compile(rf"(?i)(?:\b{MONTH}\b.{{0,10}}|^[A-Z .]{{3,30}}, )\b\d{{4}}\W*$")
TEXT_BEGINS = re.compile(r"(?i)\W*(?:(?:table of )?contents|chapter (?:i|1|one)\b)")
PREFACE = re.compile(r"(?i)\W*(?:\S+ ){0,2}(?:preface|foreword|forethought|introduction|dedication)\b.{0,40}$")
OTHER_HANDS = {
    "translator": re.compile(r"(?i)\btranslat(?:ed|ions?)\s+(?:by|from|into)\b"),
    "editor": re.compile(r"(?i)\b(?:edited|introduction|preface|notes)\s+by\b"),
}


class Person(NamedTuple):
    role: str
    born: int | None = None
    silent_by: int | None = None  # the year of death, or the latest it can have been


def parse_people(authors: str) -> list[Person]:
    """The catalog's list, in which an entry is `Name[, dates][ [Role]]`."""
    return [_person(entry.strip()) for entry in authors.split(";") if entry.strip()]


def _person(entry: str) -> Person:
    roles = re.search(r"(?: \[[^\[\]]*\])+$", entry)
    role = roles[0].strip(" []").lower() if roles else "author"
    entry = entry[: roles.start()] if roles else entry
    if century := CENTURY.search(entry):
        last = -100 * (int(century[1]) - 1) if century[2] else 100 * int(century[1])
        return Person(role, last - 100, last + LONGEST_CAREER)
    if not (life := LIFE.search(entry)):
        return Person(role)
    active, first, first_era, dash, second, second_era = life.groups()
    begin = None if first is None else int(first) * (-1 if first_era or second_era else 1)
    end = None if second is None else int(second) * (-1 if second_era else 1)
    if active or not dash:
        seen = end if end is not None else begin
        return Person(role) if seen is None else Person(role, (begin or seen) - 20, seen + LONGEST_CAREER)
    return Person(role, begin, end if end is not None or begin is None else begin + LONGEST_LIFE)


def born_before_1875(people: list[Person]) -> bool:
    years = [person.born or person.silent_by for person in people if person.role == "author"]
    return any(year is not None and year < 1875 for year in years)


class Dating(NamedTuple):
    year: int | None
    evidence: str
    last_death: int | None  # if every writer's is known


@dataclass
class FrontMatter:
    imprints: list[int] = field(default_factory=list)  # when this edition was printed
    copied_from: list[int] = field(default_factory=list)  # an edition that the transcriber names, often a mere reprint
    signed: list[int] = field(default_factory=list)  # the dates under prefaces
    roles: set[str] = field(default_factory=set)  # of people other than the author


def date_book(edition: Edition, people: list[Person]) -> Dating:
    """The latest year in which any of the book's words can have been written, on the evidence."""
    front = _front_matter(edition)
    writers = [person for person in people if person.role not in WORDLESS_ROLES]
    other_hands = [person.role for person in writers if person.role != "author"]
    if ("translator" in front.roles and "translator" not in " ".join(other_hands)) or (front.roles and not other_hands):
        writers.append(Person("not in the catalog"))
    deaths = [person.silent_by for person in writers if person.silent_by is not None]
    last_death = max(deaths) if writers and len(deaths) == len(writers) else None
    # A year before the youngest writer could write belongs to the story, or to the original of a translation.
    earliest = max((person.born + YOUNGEST_AUTHOR for person in writers if person.born is not None), default=0)
    # A preface dates only the one who signed it, not a translator or an editor.
    alone = all(person.role == "author" for person in writers)
    lesser = [year for year in front.copied_from + front.signed if last_death is None or year < last_death]
    if front.imprints or (lesser and (alone or front.copied_from)):
        year = max(front.imprints + lesser)
        if year >= earliest:
            return Dating(year, f"its front matter is dated {year}", last_death)
    if last_death is None:
        return Dating(None, "neither a date of printing nor the dates of all its writers are known", None)
    return Dating(last_death, f"it shows no date, and a writer of it may have lived until {last_death}", last_death)


def _front_matter(edition: Edition) -> FrontMatter:
    front, title_pages = FrontMatter(), True
    if stated := re.search(r"Original publication:(.*(?:\n +\S.*)?)", edition.header):
        front.imprints += _years(stated[1])
    front.roles.update(role.lower() for role in re.findall(r"(?m)^(Translator|Editor):", edition.header))
    blocks = split_blocks(edition.body[:FRONT_MATTER].replace("_", "").replace("[Illustration:", ""))
    seen, in_preface = 0, False
    for (_, text), following in pairwise(blocks):
        if CREDIT.match(text) or EBOOK_TALK.search(text) or "transcriber" in text.lower():
            front.copied_from += _years(" ".join(re.findall(r"from the (\d{4})\s", text)))
            continue
        text = "\n".join(line.strip() for line in text.split("\n"))
        seen += len(text)
        title_pages &= seen < TITLE_PAGES and len(text) <= LONGEST_NOTICE and not TEXT_BEGINS.match(text)
        if PREFACE.match(text) or (DIVISION.match(text) and is_heading(text)):
            in_preface = bool(PREFACE.match(text))
        if title_pages:
            front.roles.update(role for role, pattern in OTHER_HANDS.items() if pattern.search(text))
        if len(text) <= LONGEST_NOTICE and (IMPRINT if title_pages else COPYRIGHT).search(text):
            front.imprints += _years(text)
        elif (title_pages or in_preface) and len(text) < 120 and DATELINE.search(text):
            # The date of a letter in a novel opens a passage, whereas that of a preface or a magazine ends one.
            closes = following.gap > 1 or is_heading(following.text) or (title_pages and text.isupper())
            front.signed += _years(text) if closes else []
    return front


def _years(text: str) -> list[int]:
    years = (int(year) if year.isdigit() else _roman(year.replace(".", "")) for year in YEAR.findall(text))
    return [year for year in years if 1400 <= year < 2040]


def _roman(numeral: str) -> int:
    values = [{"M": 1000, "D": 500, "C": 100, "L": 50, "X": 10, "V": 5, "I": 1}[letter] for letter in numeral]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
