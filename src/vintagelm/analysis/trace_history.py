"""The data order backwards: at which steps a run read a stretch of tokens."""

from collections import defaultdict
from itertools import count

import numpy as np

from vintagelm.tokens.order import TrainingOrder
from vintagelm.tokens.shards import Stream
from vintagelm.training.job import Job
from vintagelm.training.recovery import Rollbacks, last_sound_step
from vintagelm.training.run import Row


class ReversibleOrder(TrainingOrder):
    def positions(self, source: str, windows: set[int], limit: int) -> dict[int, list[int]]:
        """The positions below `limit` at which each of a source's windows comes, by its number in the stream."""
        index = [stream.source for stream in self.streams].index(source)
        cycle, share = self._cycles[index], self.shares[index]
        wanted = np.isin(cycle, list(windows))
        found = defaultdict(list)
        for epoch, first in enumerate(range(0, limit, self.epoch_windows)):
            slots = self._slots(epoch)[: limit - first] - self._share_starts[index]
            turns = (epoch * share + slots) % len(cycle)
            for place in np.flatnonzero((slots >= 0) & (slots < share) & wanted[turns]).tolist():
                found[int(cycle[turns[place]])].append(first + place)
        return found


class History:
    """The steps that a run has taken: those in its weights, and those that rollbacks undid."""

    def __init__(self, job: Job) -> None:
        self.job, self.rollbacks = job, Rollbacks.of(job.run)
        self.steps = int(min(job.run.steps_taken(), last_sound_step(job.run)))
        self.undone: dict[int, list[int]] = {}  # the steps that each rollback, counted from 1, undid
        for number, entry in enumerate(self.rollbacks.entries, 1):
            earlier, resumed_at = self.before(number), entry.step - 1 + entry.skipped
            end = next(step for step in count(entry.step) if earlier.batch_number(step) >= resumed_at)
            self.undone[number] = list(range(entry.step, end))

    def before(self, rollback: int) -> Rollbacks:
        return Rollbacks(self.rollbacks.entries[: rollback - 1])

    def sightings(self, stream: Stream, spans: list[tuple[int, int]]) -> list[Row]:
        """For each (start, stop): the steps that read it whole, in part only, and before a rollback undid them."""
        config = self.job.config
        seen: list[Row] = [{"steps": [], "in_part": [], "undone": []} for _ in spans]
        if stream.split != "train" or not spans:
            return seen
        uses: dict[int, list[tuple[int, int | None]]] = defaultdict(list)  # of each batch
        for step in range(1, self.steps + 1):
            uses[self.rollbacks.batch_number(step)].append((step, None))
        for number, steps in self.undone.items():
            for step in steps:
                uses[self.before(number).batch_number(step)].append((step, number))

        touched = [self._windows(stream, *span) for span in spans]
        order = ReversibleOrder(
            self.job.shards, config.train.context, config.seed, config.data.weights, self.job.sample
        )
        limit = (max(uses, default=-1) + 1) * config.train.batch_size
        positions = order.positions(stream.source, {window for each in touched for window in each}, limit)
        for row, windows in zip(seen, touched, strict=True):
            for window, whole in windows.items():
                for position in positions[window]:
                    for step, rollback in uses[position // config.train.batch_size]:
                        if rollback:
                            row["undone"].append({"step": step, "rollback": rollback})
                        else:
                            row["steps" if whole else "in_part"].append(step)
            row["steps"].sort()
            row["in_part"].sort()
        return seen

    def _windows(self, stream: Stream, start: int, stop: int) -> dict[int, bool]:
        """The windows that hold any of the span, and whether all of it. The last one goes round to the beginning."""
        context = self.job.order.context
        windows: dict[int, bool] = {}
        available = stream.windows(context)
        for lap in range(0, available * context + 1, len(stream)):
            first, last = start + lap, stop - 1 + lap
            for window in range(max(0, first - 1) // context, min(last // context + 1, available)):
                whole = window * context <= first and last <= (window + 1) * context
                windows[window] = whole or windows.get(window, False)
        return windows
