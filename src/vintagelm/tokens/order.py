"""Which text comes when. A window is a pure function of the seed and its position in the run."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from vintagelm.errors import require
from vintagelm.tokens.shards import Shards, Stream

Window = tuple[Stream, int]  # a stream, and where the window's context + 1 tokens start in it


class TrainingOrder:
    """Every epoch is a fresh shuffle of the windows. A source's weight is its passes per epoch."""

    def __init__(self, shards: Shards, context: int, seed: int, weights: Mapping[str, float], sample: int = 0) -> None:
        """With `sample`, only a fixed random choice of windows is used: about that many tokens in all."""
        self.streams, self.context, self.seed = shards.streams("train"), context, seed
        sources = [stream.source for stream in self.streams]
        for source in weights:
            require(source in sources, f"data.weights.{source} names no source. There are: {', '.join(sources)}.")
        tokens = sum(map(len, self.streams))
        require(
            tokens > context,
            f"The corpus has only {tokens:,} training tokens, too few for one sequence of train.context={context}. "
            "Add text, or lower train.context.",
        )
        part = min(1, sample / tokens) or 1
        # A fractional weight takes the next stretch of this fixed cycle each epoch, so all text gets its turn.
        cycles = [self._shuffle(each.windows(context), 0, index) for index, each in enumerate(self.streams)]
        self._cycles = [cycle[: max(1, round(part * len(cycle)))] for cycle in cycles]
        self.shares = [round(len(self._cycles[index]) * weights.get(name, 1)) for index, name in enumerate(sources)]
        self.epoch_windows = sum(self.shares)
        require(self.epoch_windows, "data.weights leaves nothing to train on. Raise a weight.")
        self._share_starts = np.cumsum([0, *self.shares])
        self._slots = lru_cache(maxsize=2)(lambda epoch: self._shuffle(self.epoch_windows, 1, epoch))

    def _shuffle(self, count: int, *key: int) -> np.ndarray:
        # RandomState, unlike Generator, promises the same numbers in every NumPy version.
        return np.random.RandomState([self.seed, *key]).permutation(count)

    def window(self, position: int) -> Window:
        epoch, place = divmod(position, self.epoch_windows)
        slot = self._slots(epoch)[place]
        source = int(self._share_starts.searchsorted(slot, "right")) - 1
        cycle = self._cycles[source]
        turn = epoch * self.shares[source] + slot - self._share_starts[source]
        return self.streams[source], int(cycle[turn % len(cycle)]) * self.context


def validation_windows(streams: list[Stream], context: int, tokens: int) -> list[Window]:
    """All validation windows, or about `tokens` worth: evenly spaced, each source in proportion and none left out."""
    share = min(1.0, tokens / sum(map(len, streams)))
    windows = []
    for stream in streams:
        available = stream.windows(context)
        wanted = max(1, round(available * share))
        windows += [(stream, index * available // wanted * context) for index in range(wanted)]
    return windows
