"""When a book was written, from its people and its front matter."""

import re
from typing import NamedTuple

from vintagelm.corpus.apparatus import is_heading, split_blocks
from vintagelm.corpus.boilerplate import CREDIT, EBOOK_TALK, Edition

WORDLESS_ROLES = {"illustrator", "photographer", "engraver", "artist", "performer", "printer", "publisher", "dedicatee"}
LONGEST_LIFE, LONGEST_CAREER, YOUNGEST_AUTHOR = 100, 70, 15
FRONT_MATTER = 15_000  # characters
DATE = r"(?:(?:ca\.|approximately) )?(\d{1,4})(?:\?| or \d+)?( BCE?| B\.C\.)?\??(?: CE| A\.D\.)?"
LIFE = re.compile(rf"(?:^|, )(active |fl\. )?(?:{DATE})?(-)?(?:{DATE})?$")
CENTURY = re.compile(r"(\d{1,2})(?:st|nd|rd|th) cent(?:ury|\.)( BCE?| B\.C\.)?$")
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sept?(?:ember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
YEAR = re.compile(r"\b(?:1[4-9]\d\d|20[0-3]\d)\b|\bM\.?[DC][DCLXVI.]{2,14}\b")
IMPRINT = re.compile(
    rf"(?im)^\W*(?:{YEAR.pattern})\W*$|^.{{0,60}}\bby .{{3,50}}[\[(]\d{{4}}[\])]$|^[A-Z][A-Za-z ]{{2,20}}: .{{0,60}}\d{{4}}\.?$"
    r"|copyright|©|\b(?:published|(?:re)?printed|printing|impression|edition|act of congress)\b"
)
DATELINE = re.compile(rf"(?i)(?:\b{MONTH}\b.{{0,10}}|^[A-Z .]{{3,30}}, )\b\d{{4}}\W*$")
TEXT_BEGINS = re.compile(r"(?i)\W*(?:(?:table of )?contents|chapter (?:i|1|one)\b)")
TRANSLATED = re.compile(r"(?i)\btranslat(?:ed|ions?)\s+(?:by|from|into)\b")


class Person(NamedTuple):
    role: str
    born: int | None = None
    silent_by: int | None = None  # the year of death, or the latest it can have been


def parse_people(field: str) -> list[Person]:
    """The catalog's list, in which an entry is `Name[, dates][ [Role]]`."""
    return [_person(entry.strip()) for entry in field.split(";") if entry.strip()]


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
    by_front_matter: bool = False


def date_book(edition: Edition, people: list[Person]) -> Dating:
    """The latest year in which any of the book's words can have been written, on the evidence."""
    imprints, mentions, translated = _front_matter(edition)
    writers = [person for person in people if person.role not in WORDLESS_ROLES]
    if translated and not any("translator" in person.role for person in writers):
        writers.append(Person("translator"))
    # A year before the youngest writer could write belongs to the story, or to the original of a translation.
    earliest = max((person.born + YOUNGEST_AUTHOR for person in writers if person.born is not None), default=0)
    deaths = [person.silent_by for person in writers if person.silent_by is not None]
    known = bool(writers) and len(deaths) == len(writers)
    if imprints and max(imprints) >= earliest:
        year = max(imprints + [year for year in mentions if not known or year <= max(deaths)])
        return Dating(year, f"its front matter is dated {year}", not known or year < max(deaths))
    if mentions and max(mentions) >= earliest and (not known or max(mentions) < max(deaths)):
        return Dating(max(mentions), f"its front matter is dated {max(mentions)}", True)
    if known:
        return Dating(max(deaths), f"it shows no date, and one of its writers may have lived until {max(deaths)}")
    return Dating(None, "neither its front matter nor the dates of all its writers are known")


def _front_matter(edition: Edition) -> tuple[list[int], list[int], bool]:
    """The years in which this edition was printed; other years that it is no older than; whether it is translated."""
    stated = re.search(r"Original publication:(.*(?:\n +\S.*)?)", edition.header)
    imprints, mentions = _years(stated[1]) if stated else [], []
    translated, title_pages = "\nTranslator:" in edition.header, True
    blocks = split_blocks(edition.body[:FRONT_MATTER].replace("_", ""))
    for (_, text), following in zip(blocks, blocks[1:], strict=False):
        if CREDIT.match(text) or EBOOK_TALK.search(text) or "transcriber" in text.lower():
            mentions += _years(" ".join(re.findall(r"from the (\d{4})\s", text)))
            continue
        if TEXT_BEGINS.match(text) or len(text) > 700:
            title_pages = False
        if len(text) > 700:
            continue
        if title_pages:
            translated |= bool(TRANSLATED.search(text))
        if IMPRINT.search(text) and (title_pages or re.search("(?i)copyright|©", text)):
            imprints += _years(text)
        elif len(text) < 120 and DATELINE.search(text.strip()) and (following.gap > 1 or is_heading(following.text)):
            mentions += _years(text)  # it closes a preface, whereas the date of a letter in a novel opens one
    return imprints, mentions, translated


def _years(text: str) -> list[int]:
    years = (int(year) if year.isdigit() else _roman(year.replace(".", "")) for year in YEAR.findall(text))
    return [year for year in years if 1400 <= year < 2040]


def _roman(numeral: str) -> int:
    values = [{"M": 1000, "D": 500, "C": 100, "L": 50, "X": 10, "V": 5, "I": 1}[letter] for letter in numeral]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
