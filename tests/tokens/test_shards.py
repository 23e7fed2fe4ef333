import os
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from vintagelm.errors import UserError
from vintagelm.tokens.order import TrainingOrder, validation_windows
from vintagelm.tokens.shards import TOKENIZER, Shards
from vintagelm.tokens.tokenizer import Codec
from vintagelm.tokens.writer import write_shards


def build(folder, seed=0, vocab_size=5000):
    """Shards of random documents whose words are their own token ids; and the streams that they should make."""
    draw, streams, paths = random.Random(seed), {}, []
    tokenizer = Tokenizer(models.WordLevel({"</s>": 0} | {str(n): n for n in range(1, vocab_size)}, "</s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (folder / "tokens").mkdir()
    tokenizer.save(str(folder / "tokens" / TOKENIZER))
    for part, source in enumerate("aaabb"):
        rows = []
        for number, split in enumerate(["train", "validation", *draw.choices(["train", "validation"], k=3)]):
            ids = [vocab_size - 1, *draw.choices(range(1, vocab_size), k=draw.randint(1, 90))]
            streams.setdefault((split, source), []).append((f"{source}/{part}-{number}", [*ids, 0]))
            text = " ".join(map(str, ids))
            rows.append({"id": f"{source}/{part}-{number}", "source": source, "split": split, "text": text})
        paths.append(folder / f"{source}-{part}.parquet")
        pq.write_table(pa.Table.from_pylist([row | {"title": "", "year": 1850} for row in rows]), paths[-1])
    write_shards(paths, Codec.load(folder / "tokens" / TOKENIZER), folder / "tokens")
    return Shards(folder / "tokens"), streams


@pytest.mark.parametrize(("seed", "vocab_size", "width"), [(0, 5000, 2), (1, 65_536, 2), (2, 65_537, 4)])
def test_any_span_reads_back_with_its_documents(tmp_path, seed, vocab_size, width):
    shards, expected = build(tmp_path, seed, vocab_size)
    assert np.dtype(shards.dtype).itemsize == width
    draw = random.Random(seed)
    for stream in shards.streams("train") + shards.streams("validation"):
        owned = [(name, token) for name, ids in expected[stream.split, stream.source] for token in ids]
        assert len(stream) == len(owned)
        for _ in range(10):
            start, count = draw.randrange(len(owned)), draw.randint(1, 200)
            span = [owned[(start + offset) % len(owned)] for offset in range(count)]
            assert stream.read(start, count).tolist() == [token for _, token in span]
            assert {row["id"] for row in shards.documents(stream, [(start, count)])} == {name for name, _ in span}


def test_a_short_shard_and_a_wrong_tokenizer_are_refused(tmp_path):
    shards, _ = build(tmp_path)
    os.truncate(shards.folder / shards.shards[0].file, 4)
    with pytest.raises(UserError, match="cut short"):
        Shards(shards.folder)
    (shards.folder / TOKENIZER).write_text("{}")
    with pytest.raises(UserError, match="not the tokenizer that made"):
        Shards(shards.folder)


def epoch(order, number):
    windows = map(order.window, range(number * order.epoch_windows, (number + 1) * order.epoch_windows))
    return [(stream.source, start) for stream, start in windows]


def test_each_epoch_has_every_window_once_in_a_new_order(tmp_path):
    shards, _ = build(tmp_path)
    order = TrainingOrder(shards, 16, 0, {})
    everything = [(each.source, start) for each in order.streams for start in range(0, len(each) - 1, 16)]
    assert sorted(epoch(order, 0)) == sorted(epoch(order, 1)) == everything
    assert epoch(order, 0) != epoch(order, 1)
    assert epoch(order, 1) == epoch(TrainingOrder(shards, 16, 0, {}), 1) != epoch(TrainingOrder(shards, 16, 1, {}), 1)


def test_a_weight_is_passes_per_epoch(tmp_path):
    shards, _ = build(tmp_path)
    order = TrainingOrder(shards, 4, 0, {"a": 0.5, "b": 3})
    seen = Counter(epoch(order, 0) + epoch(order, 1))
    assert {count for (source, _), count in seen.items() if source == "b"} == {6}
    assert sum(source == "a" and count == 1 for (source, _), count in seen.items()) >= order.streams[0].windows(4) - 1
    with pytest.raises(UserError, match=r"data.weights.c names no source. There are: a, b"):
        TrainingOrder(shards, 4, 0, {"c": 1})
    with pytest.raises(UserError, match="too few for one sequence"):
        TrainingOrder(shards, 100_000, 0, {})


def test_validation_is_bounded_and_leaves_no_source_out(tmp_path):
    streams = build(tmp_path)[0].streams("validation")
    assert len(validation_windows(streams, 8, 10**9)) == sum(stream.windows(8) for stream in streams)
    assert [stream.source for stream, _ in validation_windows(streams, 8, 1)] == ["a", "b"]
