import pytest
from corpus.samples import ebook, paragraph, prose
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.corpus.boilerplate import editions
from vintagelm.corpus.books import clean_book
from vintagelm.corpus.document import Document

BODY = prose(0)
UNWRAPPED = "\n\n".join(paragraph((0, number)) for number in range(12))
SMALL_PRINT = "*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*Ver.04.29.93*END*"
VERSE = """\
The miller left his wheel at dusk and walked beside the stream,
And all the lights of all the town lay broken in its gleam;
He counted them as misers do, and found the number wrong,
And so he turned him home again and made of it a song."""


def cleaned(text):
    document = Document("a", text)
    (edition,) = editions(text)
    clean_book(document, edition, [], None)
    return document.text.replace("\n\n\n", "\n\n")


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        ebook("{}"),
        "Terms\n***START OF THIS PROJECT GUTENBERG EBOOK A LONG\nTITLE***\n{}\n***END OF THIS PROJECT GUTENBERG EBOOK",
        f"Terms\n{SMALL_PRINT}\n\n{{}}\n\nEnd of The Project Gutenberg Etext of A Tale\nby A. Writer\n",
        ebook("{}") + f"More terms\n{SMALL_PRINT}\n",
        ebook("Produced by A. Volunteer\n\n\n{}\n\nEnd of Project Gutenberg's A Tale, by\nA. Writer"),
        "Terms\n*** START OF THE PROJECT GUTENBERG EBOOK A TALE ***\n{}",
    ],
    ids=["none", "current", "wrapped", "1990s", "small print last", "credits", "no end"],
)
def test_every_style_of_header_and_footer_goes(form):
    assert cleaned(form.format(BODY)) == UNWRAPPED


def test_a_notice_in_the_middle_does_not_end_the_book():
    text = ebook(f"{BODY}\n\nEnd of Project Gutenberg's A Tale, Volume 1\n\n{BODY}")
    assert cleaned(text) == f"{UNWRAPPED}\n\n{UNWRAPPED}"


@pytest.mark.parametrize("gap", ["\n\n", "\n\n\n\n\n"], ids=["tight", "spaced"])
@pytest.mark.parametrize(
    "apparatus",
    [
        "CONTENTS\n\n I. The Mill      1\n II. The Ford     9",
        "Table of Contents\n\nCHAPTER 1. The Mill\n\nCHAPTER 2. The Ford",
        "INDEX.\n\nA.\n\nAbbots, 12, 14.\n\nAles, 7;\n  price of, 9.\n\nMills. _See_ Wheels.",
        "GLOSSARY\n\nAboon, above.\n\nBrae, a slope.",
        "FOOTNOTES:\n\n[1] A note.\n\nIts second paragraph.\n\n[2] Another.",
        "FOOTNOTES:\n\n[Footnote 1: Closed too soon,]\n\nand going on.]\n\n[Footnote 2: Another.]",
        "Transcriber's Note:\n\nObvious misprints have been corrected.",
        "[Transcriber's note: the spelling [sic] is\n\nthe author's.]",
        "[Illustration: THE MILL.\n\nFrom a sketch.]",
        "[Illustration: never closed",
        "[Footnote 3: See [above].]",
        "+-----+-----+\n| Ale | 4d. |\n+-----+-----+",
        "Wheat     12     4\nBarley     9     2\nOats       7     1",
        "See https://example.org for the pictures.",
    ],
)
def test_apparatus_goes_and_the_text_on_both_sides_stays(apparatus, gap):
    text = f"{BODY}{gap}{apparatus}{gap}CHAPTER X.\n\n{BODY}"
    assert cleaned(text) == f"{UNWRAPPED}\n\nCHAPTER X.\n\n{UNWRAPPED}"


@pytest.mark.parametrize("heading", ["APPENDIX", "NOTES", "INDEX", "CONTENTS", "FOOTNOTES", "Illustrations"])
@pytest.mark.parametrize("after", [BODY, "\n\n".join([VERSE] * 3)], ids=["prose", "verse"])
def test_a_heading_alone_removes_no_text(heading, after):
    assert cleaned(f"{BODY}\n\n{heading}\n\n{after}").endswith(cleaned(after))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (VERSE, VERSE),
        ("  JOAN. Who knocks so late?\n    And in such weather?", "JOAN. Who knocks so late?\nAnd in such weather?"),
        (f"JOAN.\n{prose(0, 1)}", f"JOAN.\n{paragraph((0, 0))}"),
        (
            "It was late in the evening when the coach came to the door of Mr.\nHale, who was asleep.",
            "It was late in the evening when the coach came to the door of Mr. Hale, who was asleep.",
        ),
        ("It was _not_ so[12]--never.", "It was not so—never."),
        ("[1] A numbered paragraph.", "A numbered paragraph."),
        ("End of March; Gutenberg's press was scanned by all.", "End of March; Gutenberg's press was scanned by all."),
    ],
)
def test_prose_is_unwrapped_and_verse_keeps_its_lines(text, expected):
    assert cleaned(text) == expected


def test_a_book_with_a_paragraph_a_line_loses_only_the_line_with_an_address():
    assert cleaned(UNWRAPPED.replace("\n\n", "\n") + "\nFrom www.example.org") == UNWRAPPED


FRAGMENTS = [
    "\n",
    "\n\n",
    "\n\n\n\n",
    " ",
    "[",
    "]",
    "[1]",
    "_",
    "CONTENTS",
    "INDEX",
    "NOTES",
    "I.",
    "word",
    "1901",
    "|",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25))
def test_no_debris_before_a_chapter_takes_the_chapter_with_it(fragments):
    assert cleaned("".join(fragments) + f"\n\n\n\n\nCHAPTER X.\n\n{BODY}").endswith(UNWRAPPED)
