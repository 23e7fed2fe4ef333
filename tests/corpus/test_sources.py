import gzip
import random

import pytest
from corpus import samples
from corpus.samples import (
    ebook,
    paragraph,
    parquet_of,
    prose,
    put,
    reasons,
    rows,
    tar_of,
    texts,
    vintage,
    volume,
    zip_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.corpus.english import mend_hyphens, mend_splits
from vintagelm.corpus.repetition import remove_loops
from vintagelm.corpus.sources.gutenberg import read_catalog
from vintagelm.errors import UserError

GERMAN = "Es war einmal ein König, der hatte drei Töchter und wusste nicht, welcher er sein Reich geben sollte. " * 4
NOISE = " ".join(f"tbe wlth aud qxz{number}" for number in range(20))


def test_scanned_pages_lose_their_furniture_and_nothing_else(tmp_path):
    bodies = [f"{opening} {paragraph(n)}" for n, opening in enumerate(["I", "A", "500 men", "In 12 days", "So"] * 3)]
    pages = [f"THE OLD MILL. {n} {body}" if n % 2 else f"{n} AMBERHILL. {body}" for n, body in enumerate(bodies, 21)]
    pages[4] = f"25 {bodies[4]} It was in-"
    pages[5] = f"26 AMBERHILL. variably a bur den ; {bodies[5]} VOL. II. M"
    pages[9] = bodies[9].replace("So", "CHAPTER II.")
    bodies[4:6] = f"{bodies[4]} It was invariably a burden;", bodies[5]
    bodies[9] = pages[9]
    files = {
        "1856_01.jsonl.gz": volume([None, *pages, NOISE]),
        "1856_02.jsonl.gz": volume([GERMAN] * 3),
        "UNKOWN_03.jsonl.gz": volume([paragraph(99)], date=None),
        "1856_04.jsonl.gz": volume([paragraph(98)])[:-20],
        "1856_05.jsonl.gz": gzip.compress(gzip.decompress(volume([paragraph(97)], date="1856")) + b'{"text": "to'),
    }
    put(tmp_path / "raw/blbooks/1850_1859.zip", gzip.compress(tar_of(files)))  # a tar.gz, whatever its name
    corpus = vintage(tmp_path, "blbooks")
    assert texts(corpus) == {"blbooks/1856_01": " ".join(bodies), "blbooks/1856_05": paragraph(97)}
    assert reasons(corpus) == {
        "blbooks/1856_02": "unreadable",
        "blbooks/UNKOWN_03": "undated",
        "blbooks/1856_04": "damaged",
        "blbooks/1856_05:2": "damaged",
    }


def test_broken_words_are_joined_and_phrases_are_not():
    text = "a well- known Presi- dent, re joicing in formation, went in to see any one a round"
    assert mend_splits(mend_hyphens(text)) == (
        "a well-known President, rejoicing in formation, went in to see any one a round"
    )


def test_old_bailey_tags_leave_the_right_spaces(tmp_path):
    trial = (
        '<persName>JAMES CONDON</persName>(21) saw the police<lb/>man, who found the<xptr doc="1"/>watch\n  '
        '<interp type="x"/> . <u role="Witness">I did<activity/> not.</u><u>Nor I.</u>'
    )
    files = {
        "OBC2/OBC2-18500101.xml": samples.session([trial, paragraph(0)]),
        "OBC2POS/OBC2POS-18500101.xml": samples.session(["saw_VVD"]),
        "OBC2/OBC2-19050101.xml": samples.session([paragraph(1)]),
        "OBC2/OBC2-18510101.xml": "<TEI.2><p>",
        "OBC2/OBC2-18520101.xml": samples.session(["flipped bits"]),
    }
    put(tmp_path / "raw/oldbailey/OldBaileyCorpus2.zip", zip_of(files).replace(b"flipped", b"flopped"))
    corpus = vintage(tmp_path, "oldbailey", cutoff=1900)
    spoken = "JAMES CONDON (21) saw the policeman, who found the watch. I did not. Nor I."
    assert texts(corpus) == {"oldbailey/18500101": f"{spoken}\n\n{paragraph(0)}"}
    assert sorted(reasons(corpus).values()) == ["damaged", "damaged", "not shown to be before the cutoff"]


def test_newspaper_pages_are_dated_and_freed_of_loops(tmp_path):
    looping = f"{paragraph(0)}\n\n" + "The price of wheat is steady.\n" * 40 + f"\n{NOISE}"
    pages = [("1885-03-01", looping), ("1931-01-01", paragraph(1)), ("1885-03-02", None), (None, paragraph(2))]
    table = [{"id": "sn1", "date": date, "page": 1, "text": "raw", "corrected_text": text} for date, text in pages]
    put(tmp_path / "raw/pleias/nbu_1.parquet", parquet_of(table))
    put(tmp_path / "raw/pleias/gallica_1.parquet", parquet_of([table[0] | {"corrected_text": paragraph(3)}]))
    corpus = vintage(tmp_path, "pleias")
    assert texts(corpus) == {"pleias/nbu_1:1": f"{paragraph(0)}\n\nThe price of wheat is steady."}
    assert list(reasons(corpus).values()) == ["not shown to be before the cutoff", "no text", "undated"]


def test_periodicals_are_read_in_page_order_without_a_models_descriptions(tmp_path):
    table = [
        {"issue_id": issue, "page_number": page, "block": 0, "column": 0, "reading_order": order}
        | {"class": kind, "content": paragraph((issue, page)) if kind == "text" else "The image shows a man."}
        for issue in ("NS2-1843-04-01", "EWJ-1860-05-01")
        for page in range(1, 13)
        for order, kind in enumerate(["figure", "text"])
    ]
    random.Random(0).shuffle(table)
    put(tmp_path / "raw/ncse/NCSE_v2.zip", zip_of({"readme.txt": "", "Leader.parquet": parquet_of(table)}))
    corpus = vintage(tmp_path, "ncse")
    assert texts(corpus)["ncse/NS2-1843-04-01"] == "\n\n".join(paragraph(("NS2-1843-04-01", n)) for n in range(1, 13))
    assert {row["year"] for row in rows(corpus)} == {1843, 1860}


@pytest.mark.parametrize(
    "text",
    [
        "Never, never, never, never, never!",
        "And the old mill wheel goes round in the rain,\n" * 3 + "And the miller is asleep.",
        "".join(
            f"{paragraph(n, 8)}\nSing hey for the wind and the weather, and the long road home.\n" for n in range(9)
        ).strip(),
        " ".join(f"Count {n}: against the peace of our Lady the Queen, her crown and dignity." for n in range(20)),
    ],
)
def test_refrains_and_formulas_are_not_loops(text):
    assert remove_loops(text) == text


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(40, 80), st.booleans())
def test_a_loop_of_any_period_leaves_one_copy(period, copies, cut_off):
    unit = "".join(f" word{n}" for n in range(period))
    ending = unit[: len(unit) // 2].rstrip() if cut_off else " And then the rest."
    assert remove_loops(f"It began{unit * copies}{ending}") == f"It began{unit}{'' if cut_off else ending}"


def test_a_damaged_book_is_counted_but_a_truncated_archive_is_an_error(tmp_path):
    author = "Old, Ann, 1775-1817"
    latin = ebook(f"Café. {prose(0)}").replace("\n", "\r\n").encode("latin-1")
    samples.gutenberg(tmp_path / "raw", {1: (author, latin), 2: (author, bytes(range(256)) * 9)})
    corpus = vintage(tmp_path, "gutenberg")
    assert texts(corpus)["gutenberg/1"].split() == f"Café. {prose(0)}".split()
    assert "| gutenberg | damaged | 1 |" in (corpus / "card.md").read_text()
    archive = tmp_path / "raw/gutenberg/txt-files.tar.zip"
    archive.write_bytes(archive.read_bytes()[:3000])
    with pytest.raises(UserError, match=r"txt-files\.tar\.zip is truncated"):
        vintage(tmp_path, "gutenberg")


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_the_catalog_is_read_as_a_spreadsheet_saves_it(tmp_path, separator, encoding):
    text = (
        'My catalog\r\nTEXT#|Type|Title|Language|Authors\r\n\r\n7|Text|"Two\r\nlines"|en|"Brontë, E., 1818-1848; B"\r\n'
    )
    catalog = read_catalog(put(tmp_path / "pg_catalog.csv", text.replace("|", separator).encode(encoding)))
    assert [(row["title"], row["authors"]) for row in catalog.values()] == [("Two lines", "Brontë, E., 1818-1848; B")]


def test_book_numbers_as_a_spreadsheet_formats_them(tmp_path):
    def numbers(*cells):
        text = "Text#;Type;Title;Language;Authors\n" + "".join(f"{cell};Text;A;en;B\n" for cell in cells)
        return list(read_catalog(put(tmp_path / "pg_catalog.csv", text)))

    assert numbers("7.0", "8,00", "1,342", "2.000") == ["7", "8", "1342", "2000"]
    with pytest.raises(UserError, match="rounded"):
        numbers("1.34E+03")
