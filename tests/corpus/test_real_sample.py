"""Checks on real archives, where a sample of them lies beside the checkout."""

import re
import zipfile

import pytest
from corpus.samples import SHARED, build, rows, texts, vintage

pytestmark = pytest.mark.skipif(not (SHARED / "corpus").is_dir(), reason="needs the sample archives")
BOILERPLATE = re.compile(
    r"(?i)project\s+gutenberg|\be-?(?:text|book)\b|https?:|transcriber['’]s|\[illustration|proofread"
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return vintage(
        tmp_path_factory.mktemp("real"), "gutenberg", "blbooks", "oldbailey", raw=SHARED / "corpus", cutoff=1900
    )


def test_no_twentieth_century_book_passes_and_the_classics_do(corpus):
    kept = {name.partition("/")[2] for name in texts(corpus)}
    late = (
        "67979 16389 45 16 3825 2852 10897 54023 16595 972 2554 1232 1727 19942 10681 73444 35899 4363 10676 19050724"
    )
    assert not kept & set(late.split())
    assert kept >= {"1342", "158", "161", "46", "1400", "2701", "1497", "7370"}
    assert max(row["year"] for row in rows(corpus)) == 1899


def test_the_duplicates_are_the_four_known_pairs(corpus):
    duplicates = [row for row in rows(corpus, "rejected") if row["reason"] == "duplicate"]
    pairs = sorted(sorted(map(int, re.findall(r"/(\d+)", row["id"] + row["detail"]))) for row in duplicates)
    assert pairs == [[33, 25344], [42, 43], [84, 41445], [514, 37106]]


def test_older_editions_come_out_clean(tmp_path):
    archive = SHARED / "text/gutenberg-older-editions.zip"
    books = texts(build(tmp_path, path=archive, clean=True))
    assert not [match for text in books.values() for match in BOILERPLATE.findall(text)]
    with zipfile.ZipFile(archive) as files:
        assert all(
            len(books[f"own/{archive.name}/{each.filename}"]) > 0.8 * each.file_size for each in files.infolist()
        )
