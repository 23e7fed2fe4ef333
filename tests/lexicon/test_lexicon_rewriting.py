import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vintagelm.errors import UserError
from vintagelm.lexicon.census import choose_lexicon, read_word_list, take_census
from vintagelm.lexicon.config import LexiconConfig
from vintagelm.lexicon.rewriting import Lexicon
from vintagelm.lexicon.words import analyse, passages

WORDS = "the a and i he it we can will do did go see saw said let mom mr was not ran"
LEXICON = Lexicon({word: [word] for word in WORDS.split()}, ["Lily"], ["Spot"], max_placeholders=8)
quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can't go. We won't. He didn't. I cannot. Let's go. I'll do it. We'd've said it.", None),
        ("“I can’t,” said Lily’s mom. ‘Go!’", "\"I can't,\" said Lily's mom. 'Go!'"),
        ("The dog's bone and the dogs' bones", "The <UNK_1>'s <UNK_2> and the <UNK_1>' <UNK_2>"),
        ("He mustn't. He must.", "He <UNK_1>n't. He <UNK_1>."),
        ("Mice ran. I saw a mouse.", "<UNK_1> ran. I saw a <UNK_1>."),
        ('Suddenly he said, "Oh! Hurry!"', '<UNK_1> he said, "<UNK_2>! <UNK_3>!"'),
        ("Rose ran. I saw Rose's rose and Bill.", "<NAME_1> ran. I saw <NAME_1>'s <UNK_1> and <NAME_2>."),
        ("Spot ran. Zorblat ran. Lily saw a lily.", "<NAME_1> ran. <NAME_2> ran. Lily saw a <UNK_1>."),
        ("Mr. Brown saw Mom and\nGreen", "Mr. <NAME_1> saw Mom and\n<NAME_2>"),
        ("I said STOP and I CAN'T", "I said <UNK_1> and I CAN'T"),
        ("a cafe\u0301, a café, 42 o'clock, a go-kart", "a <UNK_1>, a <UNK_1>, <UNK_2> <UNK_3>, a go-<UNK_4>"),
        ("a fox, a <UNK_1> and <NAME_7>", "a <UNK_1>, a <UNK_2> and <NAME_1>"),
    ],
)
def test_rewriting(text, expected):
    assert LEXICON.rewrite(text) == (expected or text)


@pytest.mark.parametrize("forms", ["play playing played", "go gone went", "sing singing", "thing things", "be was is"])
def test_forms_share_their_lemma(forms):
    assert {analyse(form).lemma for form in forms.split()} == {forms.split()[0]}


def test_a_prompt_cannot_need_more_placeholders_than_there_are():
    with pytest.raises(UserError, match="needs 9, for 1, 2"):
        LEXICON.rewrite("1 2 3 4 5 6 7 8 9")


@quick
@given(st.lists(st.sampled_from(["the", "Lily", "Bill", "fox", "Foxes", "can’t", "fox's", "É", ".", '"', "\n", "—"])))
def test_only_the_lexicon_is_left_and_rewriting_again_changes_nothing(pieces):
    text = LEXICON.rewrite(" ".join(pieces))
    assert set(re.findall(r"\w[\w']*", re.sub(r"<\w+>('s)?", "", text))) <= {"the", "Lily", "can't"}
    assert len(text.split()) == len(" ".join(pieces).split())
    assert LEXICON.rewrite(text) == text


@quick
@given(st.text("ab .!\n”", max_size=200), st.integers(1, 40))
def test_passages_are_bounded_and_lose_nothing(text, limit):
    found = list(passages(text, limit))
    assert all(0 < len(passage) <= limit for passage in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_passages_end_with_sentences():
    assert list(passages("It was\nlate. He met Mr. Brown\nthere. Go.", 30)) == [
        "It was\nlate.",
        "He met Mr. Brown\nthere. Go.",
    ]


def test_lemmas_and_names_are_ranked_apart():
    census = take_census(["Ran, ran, runs, running. Cats saw Spot, Spot, Spot, Spot, Spot and Bill. We can't, cat."])
    lexicon = choose_lexicon(census, LexiconConfig(names=1), 2, None)
    assert lexicon.lemmas == {"run": ["ran", "running", "runs"], "cat": ["cat", "cats"]}
    assert (lexicon.names, lexicon.wordlike_names) == (["Spot"], ["Bill"])


@pytest.mark.parametrize(
    "saved",
    [b"cat\nrun\ncaf\xc3\xa9", "\ufeffCAT\r\n\r\nRun\r\nCafé".encode(), '"cat";run,\tcafé'.encode("utf-16")],
)
def test_a_word_list_as_people_save_it(tmp_path, saved):
    (tmp_path / "list").write_bytes(saved)
    lexicon = choose_lexicon(take_census(["the cats ran"]), LexiconConfig(), 3, read_word_list(tmp_path / "list"))
    assert lexicon.lemmas == {"café": ["café"], "cat": ["cat", "cats"], "run": ["ran", "run"]}
