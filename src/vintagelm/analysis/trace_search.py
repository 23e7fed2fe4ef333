"""Exact searches of packed tokens, with no index: one cheap look at each token, and a closer one at a few."""

import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import loky
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers.pre_tokenizers import ByteLevel

from vintagelm.errors import require
from vintagelm.tokens.shards import Stream
from vintagelm.tokens.tokenizer import Codec

TASK, BLOCK = 1 << 23, 1 << 18  # tokens that a thread maps at once, and that stay in its cache
SHORTEST_COPY = 8  # tokens; any such passage holds a whole 8-byte word of its shard
MOST_REPEATS = 16  # of one such word in a sample; later ones are not followed up
HASH_BITS, HASH_FACTOR = 18, np.uint64(0x9E3779B97F4A7C15)
UNKNOWN, DEAD, FOUND = 0, -1, -2  # states of a match; the others count the bytes matched


def scan[Found](stream: Stream, search: Callable[[np.ndarray, int, int], Found]) -> Iterator[tuple[int, Found]]:
    """`search(shard, start, stop)` over all cores. Each result comes with its shard's place in the stream.

    With `train.unique_tokens` a stream ends inside a shard, and a match may run on past that end.
    """

    def run(shard: int, start: int) -> tuple[int, Found]:
        tokens = np.asarray(np.memmap(stream.paths[shard], stream.dtype, "r"))  # its pages go when the task ends
        return stream.starts[shard], search(tokens, start, min(start + TASK, sizes[shard]))

    sizes = np.diff(stream.starts).tolist()
    tasks = [(shard, start) for shard, size in enumerate(sizes) for start in range(0, size, TASK)]
    workers = min(16, loky.cpu_count())
    with ThreadPoolExecutor(workers) as threads:
        for first in range(0, len(tasks), 4 * workers):  # a caller that has seen enough leaves the rest undone
            yield from threads.map(run, *zip(*tasks[first : first + 4 * workers], strict=True))


def _where(test: Callable[[np.ndarray], np.ndarray], values: np.ndarray, start: int, stop: int) -> np.ndarray:
    blocks = (at + np.flatnonzero(test(values[at : min(at + BLOCK, stop)])) for at in range(start, stop, BLOCK))
    return np.concatenate([np.empty(0, np.int64), *blocks])


def token_bytes(codec: Codec) -> list[bytes]:
    """What each token spells. The end of a document is a byte that no text holds."""
    # A byte-level vocabulary writes printable bytes as themselves, and the others as the letters from U+0100 on.
    alphabet = sorted(ByteLevel.alphabet())
    printable = [ord(letter) for letter in alphabet if ord(letter) < 256]
    letters = dict(zip(alphabet, [*printable, *sorted(set(range(256)) - set(printable))], strict=True))
    spelt = [b"\xff"] * codec.size
    decoder = json.dumps(json.loads(codec.tokenizer.to_str())["decoder"], ensure_ascii=False)
    for name, token in codec.tokenizer.get_vocab().items():
        if "ByteLevel" in decoder and letters.keys() >= set(name):
            spelt[token] = bytes(letters[letter] for letter in name)
        elif "ByteFallback" in decoder and re.fullmatch("<0x[0-9A-F]{2}>", name):
            spelt[token] = bytes.fromhex(name[3:5])
        else:
            spelt[token] = (name.replace("▁", " ") if "▁" in decoder else name).encode()
    spelt[codec.end_id] = b"\xff"
    return spelt


class PhraseSearch:
    """Finds whole words however they were cut into tokens, and whatever white space lies between them."""

    def __init__(self, codec: Codec, phrase: str, ignore_case: bool, most: int) -> None:
        self.spelt, self.most = token_bytes(codec), most
        words = phrase.encode().split()
        self.goal = b" ".join(words).lower() if ignore_case else b" ".join(words)
        self.pieces = [re.sub(rb"\s+", b" ", piece.lower() if ignore_case else piece) for piece in self.spelt]
        self.ends_in_word = np.array([piece[-1:].isalnum() for piece in self.pieces]) & self.goal[:1].isalnum()
        self.moves = np.zeros((len(self.goal) + 1, codec.size), np.int16)  # by state and token, filled as met

        # A match may begin at a token's first byte, which depends on the token before, or further in, even twice.
        self.at_edge = np.array([self._move(0, piece) or DEAD for piece in self.pieces], np.int16)
        inside = [self._starts_inside(piece) for piece in self.pieces]
        layers = range(max(map(len, inside)))
        self.inside = [np.array([each[n] if n < len(each) else DEAD for each in inside], np.int16) for n in layers]
        opens = np.any([self.at_edge != DEAD, *(layer != DEAD for layer in self.inside)], axis=0)
        self.opens = pa.array(opens.view(np.uint8))  # Arrow looks tokens up as they are; NumPy would widen them first
        opened = set(np.unique([self.at_edge, *self.inside]).tolist()) - {DEAD}
        self.follows = np.full(codec.size, FOUND in opened)  # most beginnings end at the very next token
        for state in opened - {FOUND}:
            self.follows |= self._moved(np.full(codec.size, state), np.arange(codec.size)) != DEAD

        # Bytes tell letters from punctuation only in ASCII, so this has the last word on the two ends.
        before, after = r"(?<![^\W_])" * phrase.strip()[0].isalnum(), r"(?![^\W_])" * phrase.strip()[-1].isalnum()
        body = r"\s+".join(re.escape(word.decode()) for word in words)
        self.pattern = re.compile(before + body + after, re.IGNORECASE * ignore_case)

    def _starts_inside(self, piece: bytes) -> list[int]:
        first = self.goal[:1]
        places = [at for at in range(1, len(piece)) if piece[at] == first[0]] if first in piece else []
        states = [self._move(0, piece[at:]) for at in places if not (piece[at - 1 : at] + first).isalnum()]
        return [state for state in states if state != DEAD]

    def _move(self, state: int, piece: bytes) -> int:
        rest = self.goal[state:]
        piece = piece.lstrip() if self.goal[:state].endswith(b" ") else piece
        if rest.startswith(piece):
            return state + len(piece)
        runs_on = (self.goal[-1:] + piece[len(rest) : len(rest) + 1]).isalnum()
        return FOUND if piece.startswith(rest) and not runs_on else DEAD

    def __call__(self, tokens: np.ndarray, start: int, stop: int) -> list[tuple[int, int]]:
        """The (start, stop) of each match that begins in this stretch."""
        begins = _where(lambda block: pc.take(self.opens, block).to_numpy().view(bool), tokens, start, stop)
        begins = begins[self.follows.take(tokens[1:].take(begins))]
        first = tokens[begins]
        at_edge = np.where(self.ends_in_word[tokens[begins - 1]], DEAD, self.at_edge[first])
        states = np.concatenate([at_edge, *(layer[first] for layer in self.inside)])
        begins = np.tile(begins, 1 + len(self.inside))
        ends = begins + 1
        spans: list[tuple[int, int]] = []
        for length in count(1):  # a shard closes with an end-of-text token, at which every match is found or dies
            found, alive = states == FOUND, np.flatnonzero(states > 0)
            spans += zip(begins[found].tolist(), ends[found].tolist(), strict=True)
            require(len(spans) <= self.most, too_common(self.most))
            if not len(alive):
                break
            begins, states = begins[alive], states[alive]
            ends = begins + length + (states < len(self.goal))  # a token that only shows the word's end is no part
            states = self._moved(states, tokens[begins + length])
        return sorted(span for span in spans if self._confirmed(tokens, *span))

    def _moved(self, states: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        new = self.moves[states, tokens] == UNKNOWN
        for state, token in set(zip(states[new].tolist(), tokens[new].tolist(), strict=True)):
            self.moves[state, token] = self._move(state, self.pieces[token])
        return self.moves[states, tokens]

    def _confirmed(self, tokens: np.ndarray, start: int, stop: int) -> bool:
        """Four tokens hold at least one more character on each side."""
        pieces = [self.spelt[token] for token in tokens[max(0, start - 4) : stop + 4].tolist()]
        first, last = (len(b"".join(pieces[: min(4, start) + own]).decode(errors="replace")) for own in (0, 1))
        match = self.pattern.search(b"".join(pieces).decode(errors="replace"), first)
        return bool(match and match.start() < last)


def too_common(most: int) -> str:
    return f"The phrase occurs more than {most:,} times. Add words to it."


class CopySearch:
    """Finds every run of tokens that a shard shares with a sample, from SHORTEST_COPY on."""

    def __init__(self, sample: list[int], dtype: str) -> None:
        self.sample = np.array([*sample, -1])  # the last entry stops a match at either end
        self.width = 8 // np.dtype(dtype).itemsize
        words = np.lib.stride_tricks.sliding_window_view(np.array(sample, dtype), self.width).copy().view("<u8")[:, 0]
        self.places = np.argsort(words, kind="stable")
        self.words = words[self.places]
        self.hashed = np.zeros(1 << HASH_BITS, bool)
        self.hashed[self._hash(words)] = True

    @staticmethod
    def _hash(words: np.ndarray) -> np.ndarray:
        return (words * HASH_FACTOR >> np.uint64(64 - HASH_BITS)).view(np.int64)

    def __call__(self, tokens: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Rows of (start in the sample, length, start in the shard). One passage may come several times."""
        words = tokens[: len(tokens) // self.width * self.width].view("<u8")
        stretch = start // self.width, stop // self.width
        seeds = _where(lambda block: self.hashed.take(self._hash(block), mode="wrap"), words, *stretch)
        first, last = (self.words.searchsorted(words[seeds], side) for side in ("left", "right"))
        rows = []
        for repeat in range(MOST_REPEATS):
            left = first + repeat < last
            seeds, first, last = seeds[left], first[left], last[left]
            ours, theirs = self.places[first + repeat], seeds * self.width
            back, on = self._reach(tokens, ours - 1, theirs - 1, -1), self._reach(tokens, ours, theirs, 1)
            rows.append(np.stack([ours - back, back + on, theirs - back], axis=1)[back + on >= SHORTEST_COPY])
        return np.concatenate(rows)

    def _reach(self, tokens: np.ndarray, ours: np.ndarray, theirs: np.ndarray, direction: int) -> np.ndarray:
        """How far sample and shard agree from each pair of places. A shard's last token is never in a sample."""
        reach, alive = np.zeros_like(ours), np.arange(len(ours))
        while len(alive):
            offset = direction * reach[alive]
            alive = alive[self.sample[ours[alive] + offset] == tokens[theirs[alive] + offset]]
            reach[alive] += 1
        return reach
