import bz2
import gzip
import lzma
import os
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from corpus import samples
from corpus.samples import build, json_lines, paragraph, parquet_of, prose, put, reasons, rows, tar_of, texts, zip_of
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.corpus.document import pieces
from vintagelm.corpus.sources import own
from vintagelm.corpus.split import hold_out
from vintagelm.errors import UserError
from vintagelm.inference.export import export_folder

STORIES = [f"“Café” — naïve. {paragraph(number)}" for number in range(40)]
LINES = json_lines({"text": story} for story in STORIES)
FORMS = {
    "a.jsonl": LINES,
    "BOM.JSONL": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "wide.jsonl": LINES.encode("utf-16"),
    "windows.ndjson": LINES.encode("cp1252"),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "a.parquet": parquet_of([{"text": story} for story in [*STORIES, None]]),
    "a.zip": zip_of({"__MACOSX/._a.txt": b"\0\5", "in/a.parquet": parquet_of([{"text": s} for s in STORIES])}),
    "a.tgz": gzip.compress(tar_of({f"{number}.md": story.encode() for number, story in enumerate(STORIES)})),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_documents_and_split(tmp_path, name):
    def read(name):
        return [(row["text"], row["split"]) for row in rows(build(tmp_path, path=put(tmp_path / name, FORMS[name])))]

    assert [text for text, _ in read(name)] == STORIES
    assert read(name) == read("a.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["big.txt", "big.jsonl"])
def test_a_large_file_is_streamed_and_nothing_is_lost(tmp_path, monkeypatch, encoding, name):
    monkeypatch.setattr(own, "WHOLE_BYTES", 4001)
    monkeypatch.setattr(own, "BLOCK", 1000)
    content = LINES if name.endswith("jsonl") else "\n\n".join(STORIES)
    corpus = build(tmp_path, path=put(tmp_path / name, content.replace("\n", "\r\n").encode(encoding)))
    found = [row["text"] for row in rows(corpus)]
    assert len(found) > 10
    assert found == STORIES if name.endswith("jsonl") else "".join(found) == content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b', r"a.jsonl, line 3 is not JSON"),
        ("a.jsonl", '{"body": "a"}', "no field 'text', only body. Set data.text_field"),
        ("a.jsonl", '{"text": 5}', "holds int"),
        ("a.jsonl", "[" * 100_000, "is not JSON"),
        ("a.parquet", parquet_of([{"body": "a"}]), "no column text"),
        ("a.parquet", b"PAR1 and no more", "truncated or damaged"),
        ("a.txt", bytes(range(256)) * 20, "a.txt is binary"),
        ("a.txt", ("Все счастливые семьи похожи друг на друга. " * 9).encode("cp1251"), "save it as UTF-8"),
        ("a.jsonl", '[\n{"text": "a"}\n]', "one object a line"),
        ("a.txt", " \n", "holds no text"),
        ("a.pdf", "%PDF", "has no .txt"),
        ("a.txt.gz", gzip.compress(LINES.encode())[:-30], "truncated"),
        ("a.tar", tar_of({"a.txt": b"a" * 512, "b.txt": b"b"})[:1024], "truncated"),
        ("a.zip", FORMS["a.zip"][:-30], "truncated"),
        ("a.zip", zip_of({"a": zip_of({"a": zip_of({"a": zip_of({"a": zip_of({"a.txt": "a"})})})})}), "layers deep"),
    ],
    ids=range(15),
)
def test_bad_input_gets_one_message(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, path=put(tmp_path / name, content))


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(UserError, match=r"data\.path=.*nowhere does not exist"):
        build(tmp_path, path=tmp_path / "nowhere")


def test_a_data_set_is_streamed_through_the_datasets_library(tmp_path):
    put(tmp_path / "set/train.jsonl", json_lines({"story": story} for story in STORIES))
    assert list(texts(build(tmp_path, path=f"hf://{tmp_path / 'set'}", text_field="story")).values()) == STORIES


def test_a_corpus_is_named_by_its_content_and_ignores_its_own_output(tmp_path):
    book = put(tmp_path / "a.txt", prose(0))
    first = build(tmp_path, path=tmp_path)
    book.write_text(prose(0))
    assert build(tmp_path, path=tmp_path, workers=1) == first
    book.write_text(prose(0).swapcase())
    assert build(tmp_path, path=tmp_path) != first


@pytest.mark.parametrize("files", [1, 2, 3, 30])
def test_a_small_corpus_has_both_splits_and_spares_little(tmp_path, files):
    for number in range(files):
        put(tmp_path / f"in/{number}.txt", prose(number, 40))
    corpus = build(tmp_path, path=tmp_path / "in")
    held = sum(len(row["text"]) for row in rows(corpus) if row["split"] == "validation")
    assert 0 < held <= 0.11 * sum(map(len, texts(corpus).values()))
    assert sorted(texts(corpus).values()) == sorted(prose(number, 40) for number in range(files))


def test_the_split_is_one_in_a_hundred_and_stable_when_documents_are_added():
    keys = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    before, after = (hold_out(keys[:n], np.full(n, 1000), np.ones(n, bool), 0.01) for n in (10_000, 20_000))
    assert (before == after[:10_000]).all()
    assert 150 < (after > 0).sum() < 250


def test_books_joined_in_one_file_are_all_kept(tmp_path):
    joined = "".join(samples.ebook(prose(n)) for n in range(3))
    corpus = build(tmp_path, path=put(tmp_path / "all.txt", joined), clean=True)
    assert [text.split() for text in texts(corpus).values()] == [prose(n).split() for n in range(3)]


def test_with_a_cutoff_own_books_need_a_date(tmp_path):
    put(tmp_path / "in/undated.txt", prose(0))
    put(tmp_path / "in/late.txt", f"A TALE\n\nCopyright, 1935\n\n{prose(1)}")
    options = {"path": tmp_path / "in", "clean": True, "cutoff": 1930}
    with pytest.raises(UserError, match=r"undated: 1.*data\.own_year"):
        build(tmp_path, **options)
    assert list(reasons(build(tmp_path, **options, own_year=1880))) == ["own/late.txt"]


def test_a_rows_year_is_read_in_any_case_and_a_range_counts_by_its_end(tmp_path):
    years = [1856, "1850-1856", "1856-03-01", "1890–1950"]
    table = [{"text": prose(number), "Title": "A Tale", "YEAR": str(year)} for number, year in enumerate(years)]
    for name, content in {"a.jsonl": json_lines(table), "a.parquet": parquet_of(table)}.items():
        corpus = build(tmp_path, path=put(tmp_path / name, content), clean=True, cutoff=1930, own_year=1800)
        assert {(row["title"], row["year"]) for row in rows(corpus)} == {("A Tale", 1856)}
        assert reasons(corpus) == {f"own/{name}:4": "not shown to be before the cutoff"}


def test_cleaning_joins_accents_to_their_letters(tmp_path):
    book = put(tmp_path / "a.txt", unicodedata.normalize("NFD", f"Zoë. {prose(0)}"))
    assert texts(build(tmp_path, path=book, clean=True))["own/a.txt"].startswith("Zoë. ")


def test_a_file_name_that_is_not_utf8(tmp_path):
    put(tmp_path / "in" / os.fsdecode("café.txt".encode("cp1252")), prose(0))
    corpus = build(tmp_path, path=tmp_path / "in")
    assert list(texts(corpus).values()) == [prose(0)]
    assert build(tmp_path, path=tmp_path / "in") == corpus


@pytest.mark.parametrize("folder", ["", "data"])
def test_output_among_the_text_is_not_read_as_text(tmp_path, finished_run, folder):
    put(tmp_path / folder / "a.txt", prose(0))
    first = build(tmp_path, path=tmp_path / folder)
    (tmp_path / folder / "run").symlink_to(finished_run.path)
    export_folder(finished_run.snapshot_path(10), tmp_path / folder / "export")
    assert build(tmp_path, path=tmp_path / folder) == first


@settings(derandomize=True, deadline=None)
@given(st.text("ab \n"), st.integers(1, 20))
def test_pieces_are_bounded_and_join_to_the_text(text, limit):
    assert "".join(pieces(text, limit)) == text
    assert max(map(len, pieces(text, limit))) <= limit
