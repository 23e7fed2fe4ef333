"""The files that users write, in the forms in which they are saved."""

import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vintagelm.analysis.evaluation.cutoff import read_probes
from vintagelm.analysis.judging.writing import read_openings
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError
from vintagelm.lexicon.census import read_word_list
from vintagelm.text import decode, read_text
from vintagelm.tokens.tokenizer import Codec, fit_bpe

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
PIECES = ["café", "“Oh”", "£5", "—", "it’s", "the", "\n", "â€œ", "日本", "GUTENBERG™", "‘AS-IS’,", "x^2·y±1", "°"]


def saved(path, text, encoding):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding, newline="\r\n")
    return path


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map(" ".join))
@example("GUTENBERG™ concept")
def test_utf8_is_never_taken_for_something_else(text):
    assert decode("a", text.encode()) == decode("a", text.encode("utf-8-sig")) == text


@pytest.mark.parametrize("damage", [b"caf\xe9 ", "’".encode()[:2]])
def test_one_bad_byte_does_not_garble_a_whole_file(damage):
    with pytest.raises(UserError, match="UTF-8 up to line 3"):
        decode("a", "It’s the first line,\nand this is the second.\n".encode() + damage)


@pytest.mark.parametrize(("encoding", "form"), [*((each, "NFC") for each in ENCODINGS), ("utf-8", "NFD")])
def test_word_lists_openings_and_probes(tmp_path, encoding, form):
    def file(text):
        return saved(tmp_path / "my café, old.TXT", unicodedata.normalize(form, text), encoding)

    assert read_word_list(file("Cat; café\n\ndog, don’t\n")) == ["café", "cat", "do", "dog"]
    assert read_openings(file("Zoë went to the café. \n\nIt cost £5.")) == ["Zoë went to the café.", "It cost £5."]
    [probe] = read_probes(file("version: 1\n\npairs:\n  - [1880, He met _ _., Émile, Zola, Mark, Twain]\n"))
    assert probe.true == ("He met Émile Zola.", "He met Mark Twain.")


def test_a_file_past_its_limit_is_refused(tmp_path):
    with pytest.raises(UserError, match="larger than 1 MB"):
        read_text(saved(tmp_path / "a.txt", "a" * (2**20 + 1), "utf-8"), megabytes=1)


def test_probes_under_a_misspelt_heading_are_not_passed_over(tmp_path):
    rows = "[[1880, _ met _., a, b, c, d]]"
    with pytest.raises(UserError, match="'statement' is neither"):
        read_probes(saved(tmp_path / "a.yaml", f"version: 1\npairs: {rows}\nstatement: {rows}", "utf-8"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_tokenizer(tmp_path, encoding):
    tokenizer = fit_bpe(iter(["the café"]), 270)
    codec = Codec.load(saved(tmp_path / "tokenizer.json", tokenizer.to_str(pretty=True), encoding))
    assert codec.encode("the café") == tokenizer.encode("the café").ids


@pytest.mark.parametrize(
    ("header", "encoding"),
    [*(("# @package _global_\n", each) for each in ENCODINGS), ("---\n# @package _global_\n", "utf-8"), ("", "utf-8")],
)
def test_an_experiment(tmp_path, header, encoding):
    folder = tmp_path / "my configs, été"
    text = f"{header}defaults:\n  - override /model: 1m\n\ndata:\n  path: the café\nsample_prompt:\n"
    saved(folder / "experiment/été.yaml", text, encoding)
    config = read_settings(["--config-dir", str(folder), "experiment=été"])[0].config
    assert (config.data.path, config.model.width, config.sample_prompt) == ("the café", 128, "")


@pytest.mark.parametrize("value", ["'Tis the café", '"Oh," she said', "<|end|>", "résumé (1)"])
def test_text_on_the_command_line(value):
    keys = "data.path", "data.text_field", "tokenizer.end_token", "sample_prompt"
    config = read_settings([f"{key}={value}" for key in keys])[0].config
    assert {config.data.path, config.data.text_field, config.tokenizer.end_token, config.sample_prompt} == {value}


def test_quoted_paths_are_swept():
    assert [each.config.data.path for each in read_settings(["-m", "data.path='a, b','é'"])] == ["a, b", "é"]
