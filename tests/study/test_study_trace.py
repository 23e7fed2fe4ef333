"""Tracing against what the model was really fed, and its searches against plain ones on the text."""

import json
import random
import re
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import pytest

from faults import callback
from runs import Lab, vintagelm
from vintagelm.analysis import trace, trace_search
from vintagelm.analysis.trace_history import History, ReversibleOrder
from vintagelm.analysis.trace_search import SHORTEST_COPY, CopySearch, PhraseSearch
from vintagelm.errors import UserError
from vintagelm.tokens.tokenizer import Codec, fit_bpe, fit_characters
from vintagelm.training.job import Job
from vintagelm.training.module import LanguageModel
from vintagelm.training.stored import open_job

WORDS = ["a", "an", "ana", "banana", "The", "the", "them", "café", "caf", "résumé", "sum", "1851", "“", "--", ".", "’s"]
GAPS = [" ", " ", " ", " ", "", "\n", "  ", " \n\n"]


def prose(draw, words):
    return "".join(draw.choice(WORDS) + draw.choice(GAPS) for _ in range(words))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A run of several epochs with two rollbacks, and every batch that its model was given."""
    folder, draw, fed = tmp_path_factory.mktemp("watched"), random.Random(0), []
    (folder / "books").mkdir()
    for number in range(12):
        text = " ".join(f"w{draw.randrange(400)}" for _ in range(draw.randrange(20, 120)))
        (folder / "books" / f"book{number}.txt").write_text(text)
    step = LanguageModel.training_step

    def watching(model, batch):
        rows = np.concatenate([batch.inputs.flatten(0, 1), batch.targets.flatten(0, 1)[:, -1:]], axis=1)
        fed.append((len(model.rollbacks.entries), batch.step, rows.tolist()))
        step(model, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LanguageModel, "training_step", watching)
        settings = "data=text", f"data.path={folder / 'books'}", "train.steps=40", "callbacks.dynamics=null"
        run = Lab(folder, folder / "data").train(*settings, callback("NaNGradient", first=25, last=31))
    return open_job(run.path), fed


def sequences(rows):
    joined = {}
    for row in rows:
        joined.setdefault(row["sequence"], []).extend(row["ids"])
    return list(joined.values())


def test_a_step_is_what_the_model_was_fed(watched):
    job, fed = watched
    undone = History(job).undone
    assert len(undone) == 2
    for step, rows in {step: rows for _, step, rows in fed}.items():
        assert sequences(trace.step_text(job, step)) == rows
    for number, steps in undone.items():
        tried = {step: rows for rollbacks, step, rows in fed if rollbacks < number}
        assert steps[-1] == max(step for rollbacks, step, _ in fed if rollbacks == number - 1)
        assert all(sequences(trace.step_text(job, step, number)) == tried[step] for step in steps)
    for row in trace.step_text(job, 3):
        name = re.search(r"book\d+", row["id"])[0]
        assert row["text"].removesuffix("<|endoftext|>") in (job.run.path.parent / "books" / f"{name}.txt").read_text()
    with pytest.raises(UserError, match="has taken 40 steps"):
        trace.step_text(job, 41)


def test_a_phrase_has_the_steps_whose_batches_held_it(watched):
    job, fed = watched
    codec, [stream] = job.shards.codec, job.order.streams
    final = {step: rows for _, step, rows in fed}
    words = codec.decode(stream.read(0, len(stream)).tolist()).replace("<|endoftext|>", " | ").split()
    kinds = set()
    for at in [0, *range(1, len(words) - 3, 23)]:
        phrase = " ".join(words[at : at + 3])
        if "|" not in phrase:
            [found] = trace.find_phrase(job, phrase)
            ids = str(codec.encode(phrase))[1:-1]
            held = [step for step in sorted(final) for row in final[step] if re.search(rf"\b{ids}\b", str(row))]
            assert found["steps"] == held
            for each in found["undone"]:
                rows = trace.step_text(job, each["step"], each["rollback"])
                assert found["id"] in {row["id"] for row in rows}
            kinds |= {kind for kind in ("steps", "in_part", "undone") if found[kind]}
    assert len(kinds) == 3


@pytest.mark.parametrize("weight", [0.3, 1, 2.5])
def test_the_order_backwards(watched, weight):
    shards = watched[0].shards
    [stream] = shards.streams("train")
    order, expected = ReversibleOrder(shards, 16, 7, {stream.source: weight}), {}
    for position in range(1000):
        expected.setdefault(order.window(position)[1] // 16, []).append(position)
    assert order.positions(stream.source, set(range(stream.windows(16))), 1000) == expected


@pytest.mark.parametrize(("fit", "size"), [(fit_bpe, 258), (fit_bpe, 400), (fit_characters, 99)])
def test_phrase_search_equals_a_search_of_the_text(fit, size):
    draw = random.Random(size)
    texts = [prose(draw, 300) for _ in range(4)]
    codec = Codec(fit(iter(texts), size))
    tokens = np.array([token for text in texts for token in [*codec.encode(text), codec.end_id]], "<u2")
    total = 0
    for _ in range(120):
        phrase, ignore_case = prose(draw, draw.choice([1, 2, 2, 3])).strip(), draw.random() < 0.3
        pattern = r"\b" * phrase[0].isalnum() + r"\s+".join(map(re.escape, phrase.split()))
        pattern += r"\b" * phrase[-1].isalnum()
        expected = sum(len(re.findall(f"(?={pattern})", text, re.I * ignore_case)) for text in texts)
        search, cut = PhraseSearch(codec, phrase, ignore_case, 10**6), draw.randrange(len(tokens))
        spans = search(tokens, 0, cut) + search(tokens, cut, len(tokens))
        assert len(spans) == expected, phrase
        for start, stop in spans[:3]:
            assert phrase.lower().split()[-1] in codec.decode(tokens[start:stop].tolist()).lower()
        total += expected
    assert total > 1000


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
def test_copy_search_equals_comparing_every_pair_of_places(dtype):
    draw = np.random.RandomState(0)
    tokens = np.append(draw.randint(1, 4, 1501), 0).astype(dtype)
    sample = [*tokens[:20], *draw.randint(1, 4, 20), *tokens[-31:-1]]
    expected = set()
    for ours in range(len(sample)):
        for theirs in range(len(tokens)):
            length = 0
            while ours + length < len(sample) and sample[ours + length] == tokens[theirs + length]:
                length += 1
            if length >= SHORTEST_COPY and not (ours and sample[ours - 1] == tokens[theirs - 1]):
                expected.add((ours, length, theirs))
    search = CopySearch([int(token) for token in sample], dtype)
    found = np.concatenate([search(tokens, 0, 800), search(tokens, 800, len(tokens))])
    assert set(map(tuple, found.tolist())) == expected


def test_a_sample_gives_its_longest_copies(watched, monkeypatch):
    monkeypatch.setattr(trace_search, "TASK", 256)
    job = watched[0]
    [stream] = job.order.streams
    first, second = (job.shards.codec.decode(stream.read(at, 40).tolist()).split()[1:-1] for at in (5, 900))
    sample = " ".join([*first[:5], "novel", "words", *second])
    ids, everything = job.shards.codec.encode(sample), stream.read(0, len(stream)).tolist()
    longest = SequenceMatcher(None, ids, everything, autojunk=False).find_longest_match()
    passages = trace.find_copies(job, sample)
    assert (passages[0]["start"], passages[0]["tokens"]) == (longest.a, longest.size)
    assert passages[0]["places"][0]["id"] == job.shards.documents(stream, [(longest.b, 1)])[0]["id"]
    assert " ".join(first[:5]) in [passage["text"] for passage in passages]
    assert trace.find_copies(job, "nothing of the kind was ever written there") == []


def test_text_beyond_unique_tokens_is_not_found(watched):
    whole = watched[0]
    [stream], codec = whole.order.streams, whole.shards.codec
    cut = next(at for at in range(33, len(stream), 32) if codec.end_id not in stream.read(at - 20, 40))
    job = Job(replace(whole.config, train=replace(whole.config.train, unique_tokens=cut - 1)), whole.shards)
    assert len(job.order.streams[0]) == cut
    passage = " ".join(codec.decode(stream.read(cut - 20, 40).tolist()).split()[1:-1])
    [found] = trace.find_phrase(whole, passage)
    assert trace.find_phrase(job, passage) == []
    start = whole.shards.documents(stream, [(cut, 1)])[0]["start"] + found["offset"]
    assert trace.find_copies(job, passage)[0]["tokens"] == cut - start


def test_limits(finished_run, monkeypatch):
    job = open_job(finished_run.path)
    monkeypatch.setattr(trace, "MOST_OCCURRENCES", 50)
    for phrase, message in [("the", "more than 50 times"), (" \n", "empty"), ("a " * 600, "at most 1,000")]:
        with pytest.raises(UserError, match=message):
            trace.find_phrase(job, phrase)


def test_the_command(finished_run):
    shown = vintagelm("trace", finished_run.path, "--step", 2, "--json").stdout.splitlines()
    text = max((json.loads(line)["text"] for line in shown), key=lambda each: len(each.split()))
    assert "read at step 2" in vintagelm("trace", finished_run.path, "--phrase", " ".join(text.split()[1:-1])).stdout
    assert "at step 2" in vintagelm("trace", finished_run.path, "--sample", text).stdout
