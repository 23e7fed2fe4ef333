"""Bits per byte, on passages that are chosen without any tokenizer."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash

from vintagelm.analysis.evaluation.intervals import FEWEST_GROUPS, Estimate, bootstrap_ratio
from vintagelm.analysis.evaluation.models import Model
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.document import pieces
from vintagelm.corpus.inputs import find_inputs
from vintagelm.corpus.sources import OWN, own
from vintagelm.errors import UserError
from vintagelm.tokens.shards import Shards

PASSAGE_CHARACTERS = 2000


class Passage(NamedTuple):
    document: str
    text: str


def held_out_documents(shards: Shards) -> Iterator[Passage]:
    for stream in shards.streams("validation"):
        for row in shards.index(stream).to_pylist():
            text = shards.codec.tokenizer.decode(stream.read(row["start"], row["tokens"] - 1).tolist())
            yield Passage(row["id"].partition("#")[0], text)


def given_documents(path: str, text_field: str) -> Iterator[Passage]:
    """Whatever `data.path` takes, without cleaning."""
    try:
        config = CorpusConfig(path=path, text_field=text_field)
        for record in own.read(find_inputs(config, Path("data"))[OWN], config):
            yield from (Passage(document.name, document.text) for document in own.parse(record, config))
    except UserError as error:
        message = str(error).replace("data.path=", "--text ").replace("data.text_field", "--text-field")
        raise UserError(message) from error


def draw_passages(documents: Iterable[Passage], budget: int) -> list[Passage]:
    """About `budget` bytes of the passages with the lowest hashes: an even sample, whatever the order or the model."""
    heap: list[tuple[int, Passage]] = []
    size = 0
    for document, whole in documents:
        for text in filter(None, map(str.strip, pieces(whole, PASSAGE_CHARACTERS))):
            heapq.heappush(heap, (-xxhash.xxh3_64_intdigest(text.encode()), Passage(document, text)))
            size += len(text.encode())
            while size - len(heap[0][1].text.encode()) >= budget:
                size -= len(heapq.heappop(heap)[1].text.encode())
    return [passage for _, passage in sorted(heap)]


def resampling_unit(passages: list[Passage]) -> str:
    return "document" if len({passage.document for passage in passages}) >= FEWEST_GROUPS else "passage"


def bits_per_byte(model: Model, passages: list[Passage]) -> Estimate:
    texts = [passage.text for passage in passages]
    bits = model.bits(texts)
    # What a tokenizer cannot spell would otherwise be free. It is charged as raw bytes.
    for index, (text, ids) in enumerate(zip(texts, model.codec.encode_batch(texts), strict=True)):
        lost = Counter(text) - Counter(model.codec.tokenizer.decode(ids))
        bits[index] += 8 * len("".join(lost.elements()).encode())
    groups = [passage.document for passage in passages] if resampling_unit(passages) == "document" else texts
    return bootstrap_ratio(groups, bits, [len(text.encode()) for text in texts])
