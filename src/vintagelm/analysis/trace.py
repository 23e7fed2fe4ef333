"""From a step to its text, from a phrase to its steps, and from a sample to the books that it copies."""

from bisect import bisect_right

import numpy as np

from vintagelm.analysis.trace_history import History
from vintagelm.analysis.trace_search import SHORTEST_COPY, CopySearch, PhraseSearch, scan, too_common
from vintagelm.errors import require
from vintagelm.tokens.shards import Stream
from vintagelm.training.job import Job
from vintagelm.training.run import Row

LONGEST_PHRASE, MOST_OCCURRENCES, LONGEST_SAMPLE = 1000, 100_000, 20_000  # characters, matches, characters
PLACES = 5  # listed for each copied passage; all are counted
MARGIN = 12  # tokens shown on each side of a match


def step_text(job: Job, step: int, undone_by: int | None = None) -> list[Row]:
    """A step's sequences, each cut where its documents meet. `undone_by` asks for the try that a rollback undid."""
    history = History(job)
    if undone_by is None:
        require(1 <= step <= history.steps, f"{job.run.path} has taken {history.steps} steps, and no step {step}.")
    else:
        require(step in history.undone.get(undone_by, []), f"No rollback {undone_by} undid step {step}.")
    rollbacks = history.rollbacks if undone_by is None else history.before(undone_by)
    windows, size = [job.order.window(each) for each in job.positions(step, rollbacks)], job.order.context + 1
    spans = {stream: [(start, size) for each, start in windows if each is stream] for stream, _ in windows}
    documents = {stream: job.shards.documents(stream, spans[stream]) for stream in spans}
    rows = []
    for sequence, (stream, start) in enumerate(windows):
        stop = start + size
        while start < stop:
            document = _holder(documents[stream], start % len(stream))
            offset = start % len(stream) - document["start"]
            left = min(document["tokens"] - offset, len(stream) - start % len(stream))
            tokens = stream.read(start, min(stop - start, left)).tolist()
            text = job.shards.codec.decode(tokens)
            rows.append({"sequence": sequence, **_named(document), "offset": offset, "text": text, "ids": tokens})
            start += len(tokens)
    return rows


def find_phrase(job: Job, phrase: str, ignore_case: bool = False) -> list[Row]:
    """Every occurrence, in training and validation text, with its document and the steps that read it."""
    require(phrase.strip(), "The phrase is empty.")
    require(len(phrase) <= LONGEST_PHRASE, f"A phrase has at most {LONGEST_PHRASE:,} characters. Try --sample.")
    search, history = PhraseSearch(job.shards.codec, phrase, ignore_case, MOST_OCCURRENCES), History(job)
    spans: dict[Stream, list[tuple[int, int]]] = {}
    for stream in [*job.order.streams, *job.shards.streams("validation")]:
        for base, found in scan(stream, search):
            spans.setdefault(stream, []).extend((base + at, base + to) for at, to in found if base + to <= len(stream))
            require(sum(map(len, spans.values())) <= MOST_OCCURRENCES, too_common(MOST_OCCURRENCES))
    return [row for stream, found in spans.items() for row in _described(history, stream, found)]


def find_copies(job: Job, sample: str, most: int = 10) -> list[Row]:
    """The sample's longest passages that stand token for token in the training text, none inside another."""
    require(len(sample) <= LONGEST_SAMPLE, f"A sample has at most {LONGEST_SAMPLE:,} characters. Split it.")
    ids = job.shards.codec.encode(sample)
    require(len(ids) >= SHORTEST_COPY, f"A sample needs at least {SHORTEST_COPY} tokens. Try --phrase.")
    search, history = CopySearch(ids, job.shards.dtype), History(job)

    passages: dict[tuple[int, int], dict[Stream, set[int]]] = {}  # by start and length in the sample
    for stream in job.order.streams:
        for base, found in scan(stream, search):
            remaining = len(stream) - base - found[:, 2]  # in steps, since mypy is slow over the nested form
            found[:, 1] = found[:, 1].clip(max=remaining)
            long_enough = found[found[:, 1] >= SHORTEST_COPY]
            for start, length, place in np.unique(long_enough, axis=0).tolist():
                passages.setdefault((start, length), {}).setdefault(stream, set()).add(base + place)
            passages = {key: passages[key] for key in _outermost(list(passages))}

    longest = sorted(passages, key=lambda key: (-key[1], key[0]))[:most]
    places: dict[tuple[int, int], list[Row]] = {key: [] for key in longest}
    for stream in job.order.streams:
        wanted = [(key, at) for key in longest for at in sorted(passages[key].get(stream, ()))[:PLACES]]
        rows = _described(history, stream, [(at, at + length) for (_, length), at in wanted])
        for (key, _), row in zip(wanted, rows, strict=True):
            places[key].append(row)
    return [
        {
            "text": job.shards.codec.decode(ids[start : start + length]),
            "start": start,
            "tokens": length,
            "share": length / len(ids),
            "occurrences": sum(map(len, passages[start, length].values())),
            "places": places[start, length][:PLACES],
        }
        for start, length in longest
    ]


def _outermost(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    kept, reached = [], 0
    for start, length in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start + length > reached:
            kept.append((start, length))
            reached = start + length
    return kept


def _described(history: History, stream: Stream, spans: list[tuple[int, int]]) -> list[Row]:
    shards, rows = history.job.shards, []
    documents = shards.documents(stream, [(start, 1) for start, _ in spans]) if spans else []
    for (start, stop), seen in zip(spans, history.sightings(stream, spans), strict=True):
        document = _holder(documents, start)
        first = max(start - MARGIN, document["start"])
        last = min(stop + MARGIN, document["start"] + document["tokens"] - 1, len(stream))
        text = shards.codec.decode(stream.read(first, last - first).tolist())
        rows.append({**_named(document), "offset": start - document["start"], "text": text, **seen})
    return rows


def _holder(documents: list[Row], position: int) -> Row:
    return documents[bisect_right(documents, position, key=lambda row: row["start"]) - 1]


def _named(document: Row) -> Row:
    return {key: document[key] for key in ("id", "title", "year", "split")}
