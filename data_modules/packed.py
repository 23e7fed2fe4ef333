"""Streams packed shards to the model: this rank's share of each remaining step, and of validation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from vintagelm.model.loss import IGNORED
from vintagelm.tokens.order import validation_windows
from vintagelm.training.module import Batch, LanguageModel


class Prefetched:
    """`read` of each key, one ahead in a thread. Worker processes would need shared memory, and die of a Ctrl-C."""

    def __init__(self, read: Callable[[Any], Any], keys: Sequence[Any]) -> None:
        self.read, self.keys = read, keys

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Any]:
        with ThreadPoolExecutor(1, thread_name_prefix="reader") as thread:
            ahead = None
            for key in self.keys:
                current, ahead = ahead, thread.submit(self.read, key)
                if current:
                    yield current.result()
            if ahead:
                yield ahead.result()


class PackedDataModule(LightningDataModule):
    """It keeps no state: the model's step and the run's rollbacks say what comes next."""

    @property
    def model(self) -> LanguageModel:
        assert self.trainer and isinstance(self.trainer.lightning_module, LanguageModel)
        return self.trainer.lightning_module

    def train_dataloader(self) -> Prefetched:
        return Prefetched(self.training_batch, range(self.model.step + 1, self.model.job.steps + 1))

    def training_batch(self, step: int) -> Batch:
        model = self.model
        job, passes = model.job, model.passes
        positions = job.positions(step, model.rollbacks)[model.global_rank :: model.trainer.world_size]
        windows = [job.order.window(position) for position in positions]
        rows = [stream.read(start, job.order.context + 1) for stream, start in windows]
        inputs, targets = self._padded(rows, passes.count * passes.rows)
        seeds = np.zeros(len(inputs), dtype=np.int64)
        seeds[: len(positions)] = [(position + job.config.seed * 0x9E3779B1) % 2**63 for position in positions]
        shape = passes.count, passes.rows, -1
        return Batch(step, inputs.view(shape), targets.view(shape), seeds.reshape(shape[:2]).tolist())

    def val_dataloader(self) -> Prefetched:
        """Every rank gets the same number of batches, some perhaps empty, since FSDP2 needs all in each pass."""
        model, config = self.model, self.model.job.config
        streams = model.job.shards.streams("validation")
        windows = validation_windows(streams, config.train.context, config.validation.tokens)
        world, size = model.trainer.world_size, model.passes.rows

        def read(key: tuple[int, list[int]]) -> tuple[int, Tensor, Tensor]:
            source, starts = key
            stream = streams[source]
            rows = [stream.read(start, min(config.train.context + 1, len(stream) - start)) for start in starts]
            return source, *self._padded(rows, max(1, len(rows)))

        keys = []
        for source, stream in enumerate(streams):
            starts = [start for each, start in windows if each is stream]
            for first in range(0, len(starts), world * size):
                keys.append((source, starts[first : first + world * size][model.global_rank :: world]))
        return Prefetched(read, keys)

    def _padded(self, rows: list[np.ndarray], count: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets, each (count, T). Missing rows and tokens count for nothing."""
        inputs = np.zeros((count, self.model.job.order.context), dtype=np.int64)
        targets = np.full_like(inputs, IGNORED)
        for index, tokens in enumerate(rows):
            inputs[index, : len(tokens) - 1], targets[index, : len(tokens) - 1] = tokens[:-1], tokens[1:]
        pair = torch.from_numpy(inputs), torch.from_numpy(targets)
        if self.model.device.type != "cuda":
            return pair
        with torch.cuda.device(self.model.device):  # a new thread would otherwise open a context on GPU 0
            return pair[0].pin_memory(), pair[1].pin_memory()
