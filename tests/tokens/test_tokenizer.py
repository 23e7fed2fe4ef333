from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vintagelm.errors import UserError
from vintagelm.tokens.tokenizer import END_OF_TEXT, Codec, fit_bpe, fit_characters, training_sample


@pytest.fixture(scope="module")
def codec(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    fit_bpe(iter(topics.values()), 1000).save(str(path))
    return Codec.load(path)


@settings(derandomize=True, deadline=None)
@given(st.text())
@example("  two spaces\tand a tab\r\n\r\n😀 漢字 ſ")
@example(f"a {END_OF_TEXT} b")
def test_any_text_comes_back_exactly_and_holds_no_boundary(codec, text):
    ids = codec.encode(text)
    assert codec.decode(ids) == text
    assert codec.end_id not in ids


def test_the_first_word_is_spelt_like_any_other_and_nothing_is_added(codec):
    assert codec.size == 1000
    [word] = codec.encode("object")
    assert codec.encode("object object") == [word, word]


def test_characters():
    codec = Codec(fit_characters(iter(["abba\n é"]), 100))
    assert len(codec.encode("ab é\n")) == 5
    assert codec.decode(codec.encode("ab é\n")) == "ab é\n"
    assert codec.decode(codec.encode("az")) == "a<|unknown|>"


def test_the_sample_is_bounded_spread_and_free_of_validation_text(tmp_path):
    for letter in "abc":
        table = pa.table({"split": ["train", "validation"], "text": [letter * 2_000_000, "v" * 2_000_000]})
        pq.write_table(table, tmp_path / f"{letter}.parquet")
    sample = "".join(training_sample(sorted(tmp_path.iterdir()), 600_000))
    assert set(sample) == {"a", "b", "c"}
    assert len(sample) == pytest.approx(600_000, rel=0.4)


def test_a_file_that_is_no_tokenizer(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(UserError, match="not a tokenizer"):
        Codec.load(tmp_path / "tokenizer.json")
