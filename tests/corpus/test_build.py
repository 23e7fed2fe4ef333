import gzip
import random
import subprocess
import sys

import numpy as np
import pytest
from corpus import samples
from corpus.samples import build, ebook, paragraph, prose, put, reasons, rows, tar_of, texts, vintage, volume
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.corpus import parts
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.duplicates import find_duplicates, sign
from vintagelm.errors import UserError
from vintagelm.prepare import DataConfig, prepare
from vintagelm.tokens.tokenizer import Codec, TokenizerConfig, bulk_encoder, fit_bpe

OLD = "Old, Ann, 1775-1817"


def misread(text, rate=0.04):
    draw = random.Random(0)
    return " ".join(word.replace("e", "c") if draw.random() < rate else word for word in text.split())


def test_editions_are_duplicates_within_and_across_sources(tmp_path):
    novel = prose("novel", 90)
    books = {1: (OLD, ebook(novel)), 2: (OLD, ebook(novel)), 3: (OLD, ebook(prose("other", 90)))}
    samples.gutenberg(tmp_path / "raw", books)
    scans = {"whole.jsonl.gz": misread(f"{novel} {prose('more')}"), "third.jsonl.gz": misread(prose("novel", 30))}
    files = {name: volume([text]) for name, text in scans.items()}
    put(tmp_path / "raw/blbooks/1850_1859.tar.gz", gzip.compress(tar_of(files)))
    put(tmp_path / "mine.txt", prose("novel", 80).upper())
    corpus = vintage(tmp_path, "gutenberg", "blbooks", path=tmp_path / "mine.txt", own_year=1850)
    assert list(texts(corpus)) == ["gutenberg/1", "gutenberg/3"]
    assert set(reasons(corpus).values()) == {"duplicate"}
    assert all(row["detail"].startswith("of gutenberg/1,") and row["text"] for row in rows(corpus, "rejected"))


def test_a_story_and_the_scan_of_a_collection_that_holds_it_both_stay_out_of_validation():
    counts, signatures = zip(*map(sign, [prose("a", 20), prose("b", 60) + prose("a", 20), prose("c", 20)]), strict=True)
    matrix = np.frombuffer(b"".join(signatures), "<u4").reshape(3, -1)
    assert find_duplicates(matrix, np.array(counts)) == ({}, {0, 1})


def test_the_card_counts_tokens_and_one_override_drops_the_non_commercial_source(tmp_path):
    samples.gutenberg(tmp_path / "raw", {1: (OLD, ebook(prose(1)))})
    put(tmp_path / "raw/oldbailey/18500101.xml", samples.session(map(paragraph, range(9))))
    options = {"raw": str(tmp_path / "raw"), "sources": ("gutenberg", "oldbailey"), "clean": True}
    for commercial in (False, True):
        shards = prepare(DataConfig(**options, commercial=commercial), TokenizerConfig(vocab_size=300), tmp_path)
        card = (shards.folder / "card.md").read_text()
        assert f"| {sum(each.tokens for each in shards.shards if each.source == 'gutenberg'):,} |" in card
        assert ("oldbailey is for non-commercial use only" in card) == ("oldbailey" in card) == (not commercial)


CODEC = Codec(fit_bpe(iter([prose(0), "It's 1850, isn't it?\n\n  Café — 日本"] * 3), 400))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(
    st.lists(
        st.lists(st.sampled_from([*" \n\r\t'S1é日😀—", "'ll", "<|endoftext|>", "morning"])).map("".join), min_size=30
    )
)
def test_bulk_encoding_gives_the_tokenizers_own_ids(batch):
    encode = bulk_encoder(CODEC)
    assert encode != CODEC.encode_batch
    assert [list(ids) for ids in encode(batch)] == CODEC.encode_batch(batch)


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    for number in range(8):
        put(tmp_path / f"in/{number}.txt", prose(number % 7))
    return {"path": tmp_path / "in", "clean": True}


def contents(corpus):
    return {path.relative_to(corpus): path.read_bytes() for path in corpus.rglob("*") if path.is_file()}


def test_an_interrupted_build_goes_on_and_gives_the_same_bytes_with_any_number_of_workers(tmp_path, books, monkeypatch):
    write, written = parts._write_part, []

    def write_five(*job):
        if len(written) == 5:
            written.append("stopped")
            raise KeyboardInterrupt
        written.append(job[-1].name)
        return write(*job)

    with monkeypatch.context() as patch:
        patch.setattr(parts, "_write_part", write_five)
        with pytest.raises(KeyboardInterrupt):
            build(tmp_path / "resumed", **books, workers=1)
        resumed = build(tmp_path / "resumed", **books, workers=1)
    assert len(written) == len(set(written)) == 9
    assert contents(resumed) == contents(build(tmp_path / "whole", **books, workers=2))


def test_jobs_on_several_nodes_give_the_same_corpus(tmp_path):
    pytest.importorskip("submitit")
    options = {"path": put(tmp_path / "a.txt", prose(0)), "sources": ("pydoc",)}
    assert contents(build(tmp_path / "many", **options, nodes=2)) == contents(build(tmp_path / "one", **options))


def test_workers_end_when_their_parent_is_killed():
    code = (
        "import time; from vintagelm.corpus.workers import run_all\n"
        "for _ in run_all(time.sleep, [(0,), (600,), (600,), (600,)], 2): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"\n"
        parent.kill()
        assert parent.communicate(timeout=120)[0] == b""  # the pipe closes when the last worker has gone


def test_a_finished_corpus_is_found_without_heavy_imports(tmp_path):
    corpus = build(tmp_path, sources=("pydoc",))
    code = (
        "import sys, pathlib; from vintagelm.corpus.build import *\n"
        "print(build_corpus(CorpusConfig(sources=('pydoc',)), pathlib.Path(sys.argv[1])), 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, corpus.parent], text=True) == f"{corpus} False\n"


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({}, "data.path"),
        ({"sources": ("gutenburg",)}, "data.sources"),
        ({"sources": ("ncse",)}, "data.raw"),
        ({"path": "a", "cutoff": 1900}, "data.cutoff needs cleaning"),
        ({"path": "a", "clean": True, "cutoff": 19}, "data.cutoff"),
        ({"path": "a", "validation_share": 0}, "data.validation_share"),
    ],
)
def test_a_wrong_setting_is_named(settings, key):
    with pytest.raises(UserError, match=key):
        CorpusConfig(**settings)
