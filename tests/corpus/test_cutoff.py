import json

import pytest
from corpus.samples import ebook, gutenberg, prose, reasons, texts, vintage
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.corpus.anachronisms import findings
from vintagelm.corpus.boilerplate import editions
from vintagelm.corpus.dating import date_book, parse_people

OLD, LONG_LIVED = "Old, Ann, 1775-1817", "Late, Tom, 1860-1946"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("Jefferson, Thomas, 1743-1826", ("author", 1743, 1826)),
        ("Various", ("author", None, None)),
        ("United States. 52nd Congress", ("author", None, None)),
        ("A, 1957-", ("author", 1957, 2057)),
        ("A, 1814?-1884", ("author", 1814, 1884)),
        ("A, 1842-1914?", ("author", 1842, 1914)),
        ("A, -1468 [Editor]", ("editor", None, 1468)),
        ("A, -646 BCE", ("author", None, -646)),
        ("A, 621? BCE-565? BCE", ("author", -621, -565)),
        ("A, 5? BCE-65", ("author", -5, 65)),
        ("A, 38?-100?", ("author", 38, 100)),
        ("A, active 12th century", ("author", 1100, 1270)),
        ("A, active 1566", ("author", 1546, 1636)),
        ("A, active 317-322", ("author", 297, 392)),
        ("A, active 150 B.C.", ("author", -170, -80)),
        ("A, active 6th century B.C.", ("author", -600, -430)),
        ("Wyllie, David (Translator) [Translator]", ("translator", None, None)),
        ("A, 1800-1850 [Author of introduction, etc.]", ("author of introduction, etc.", 1800, 1850)),
    ],
)
def test_every_form_of_date_and_role_is_read(entry, expected):
    assert parse_people(f"{entry}; {entry}") == [expected, expected]


@settings(derandomize=True, deadline=None)
@given(st.text("Ab ,()?-[].0123456789", max_size=30), st.integers(1, 2000), st.integers(0, 99))
def test_no_name_disturbs_the_dates(name, born, age):
    assert parse_people(f"{name}, {born}-{born + age} [Editor]") == [("editor", born, born + age)]


@pytest.mark.parametrize(
    ("authors", "front", "year"),
    [
        (OLD, "", 1817),
        (f"{OLD}; {LONG_LIVED} [Illustrator]", "", 1817),
        (f"{OLD}; {LONG_LIVED} [Translator]", "", 1946),
        (f"{OLD}; Somebody [Editor]", "", None),
        (OLD, "Translated by Somebody", None),
        (OLD, "Copyright, 1918, by a Publisher", 1918),
        (OLD, "Transcribed from the 1905 edition by A. Volunteer", 1817),
        (LONG_LIVED, "", 1946),
        (LONG_LIVED, "LONDON\nMDCCCXCV", 1895),
        (LONG_LIVED, "First published 1895\nReprinted 1931", 1931),
        (LONG_LIVED, "A STORY OF\n\n1812", 1946),
        (LONG_LIVED, "PREFACE\n\nShort.\n\nBath, May, 1895.\n\n", 1895),
        (f"{OLD}; {LONG_LIVED} [Translator]", "PREFACE\n\nShort.\n\nBath, May, 1895.\n\n", 1946),
        (LONG_LIVED, "Bath, May 3, 1895.\n\nMy dear Sister,", 1946),
        ("Various", "Cleveland: The Magazine, 1884", 1884),
    ],
)
def test_a_book_is_dated_by_the_latest_that_its_evidence_allows(authors, front, year):
    (edition,) = editions(ebook(f"A TALE\n\n{front}\n\n{prose(0)}"))
    assert date_book(edition, parse_people(authors)).year == year


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("This was disproved in 1980.", "later"),
        ("See Smith (London: Methuen, 1953).", "later"),
        ("Signed March 4, 1931 at Paris", "later"),
        ("as the 1962 edition has it", "later"),
        ("popular in the 1960s", "later"),
        ("the Nazi Party", "later"),
        ("It cost 1950 pounds.", None),
        ("paid in 1950 pounds of tea", None),
        ("£1950, No. 1951, line 1952, pp. 1953 and 1,1954", None),
        ("a height of 2000 feet", None),
        ("in 1929, Gregory Nazianzen", None),
        ("1937.—DINNER FOR SIX", "suspect"),
        ("an army of 2000, and more", "suspect"),
        ("and so the ship went down 1975", "suspect"),
    ],
)
def test_years_are_told_from_other_numbers(text, verdict):
    assert {"later" if certain else "suspect" for _, certain in findings(text, 1930)} == {verdict} - {None}


@pytest.fixture
def library(tmp_path):
    entries = "\n\n".join(["radar", "nylon", "software", "transistor", "Internet"])
    preface = "EDITOR'S PREFACE\n\nShe is read everywhere.\n\nHer letters were found in 1980.\n\n\n\n\nCHAPTER I"
    books = {
        1: (OLD, ebook(f"{preface}\n\n{prose(1)}\n\nA note added in 1975.\n\nIt cost 1950 pounds. Room 1966.")),
        2: (LONG_LIVED, ebook(prose(2), "Original publication: London: Smith, 1926")),
        3: (LONG_LIVED, ebook(prose(3))),
        4: (OLD, ebook(f"{prose(4)}\n\n{entries}")),
        5: (OLD, ebook(prose(5), "This is a COPYRIGHTED Project Gutenberg eBook")),
        6: ("Young, Sam, 1880-1910", ebook(prose(6))),
    }
    gutenberg(tmp_path / "raw", books)
    return tmp_path


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, "126"),
        ({"cutoff": 1926}, "16"),
        ({"cutoff": 1900}, "1"),
        ({"cutoff_rule": "born_before_1875"}, "123"),
        ({"cutoff": None}, "12346"),
    ],
)
def test_the_cutoff_is_the_first_year_excluded(library, settings, kept):
    assert list(texts(vintage(library, "gutenberg", **settings))) == [f"gutenberg/{number}" for number in kept]


def test_later_matter_is_removed_and_the_audit_shows_it_and_what_is_in_doubt(library):
    corpus = vintage(library, "gutenberg")
    assert texts(corpus)["gutenberg/1"].split() == f"CHAPTER I {prose(1)} It cost 1950 pounds. Room 1966.".split()
    audit = {note["found"]: note for note in map(json.loads, (corpus / "audit.jsonl").read_text().splitlines())}
    assert [audit[year]["action"] for year in ("1980", "1975", "1966")] == ["removed", "removed", "suspect"]
    assert "Room 1966" in audit["1966"]["context"]
    assert reasons(corpus) == {
        "gutenberg/3": "not shown to be before the cutoff",
        "gutenberg/4": "later matter throughout",
        "gutenberg/5": "copyrighted",
    }
