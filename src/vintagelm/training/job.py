"""Everything that is fixed before the first step: settings, data, model shape and length. Needs no torch."""

import math
import os
import shutil
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from vintagelm.analysis.diagnosis import Expectations
from vintagelm.errors import require
from vintagelm.model.config import ModelConfig
from vintagelm.tokens.order import TrainingOrder, Window
from vintagelm.tokens.shards import TOKENIZER, Shards
from vintagelm.tokens.tokenizer import Codec
from vintagelm.training.config import Config, TrainConfig
from vintagelm.training.recovery import Rollbacks
from vintagelm.training.run import BRANCH, Run


def embedding_rows(asked: int, tokens: int) -> int:
    """A row for each of the tokenizer's tokens, padded for fast products, but not past a size that was asked for."""
    padded = -(-tokens // 64) * 64
    return min(asked, padded) if tokens <= asked else padded


def run_steps(train: TrainConfig, parameters: int, epoch_steps: float) -> int:
    if train.flops:
        return max(1, round(train.flops / (6 * parameters * train.step_tokens)))
    if train.tokens:
        return math.ceil(train.tokens / train.step_tokens)
    return train.steps or math.ceil(round((train.epochs or 0) * epoch_steps, 6))


def disk_bytes(config: Config, model: ModelConfig, steps: int, tokenizer_bytes: int) -> dict[str, int]:
    """The most that a run's checkpoints and snapshots will take."""
    with_one_moment = model.block_matrix_parameters if config.optim.kind == "muon" else 0
    # Two are kept for rollbacks and two for branches, and one is being written.
    checkpoints = config.checkpoint.keep + 3 + 2 * (config.optim.schedule == "wsd")
    return {
        "checkpoints": checkpoints * 4 * (3 * model.parameters - with_one_moment),
        "snapshots": len(config.snapshots.steps(steps)) * (2 * model.parameters + tokenizer_bytes),
    }


def first_tokens(shards: Shards, limit: int | None, context: int) -> Shards:
    """A view of the start of each source's training text, in whole windows: about `limit` tokens in all."""
    sizes = {stream.source: len(stream) for stream in shards.streams("train")}
    if not limit or limit >= (total := sum(sizes.values())):
        return shards
    left = {source: max(1, round(size * limit / total / context)) * context + 1 for source, size in sizes.items()}
    view = copy(shards)
    view.shards = [shard for shard in shards.shards if shard.split != "train"]
    for shard in shards.shards:
        if shard.split == "train" and left[shard.source] > 0:
            view.shards.append(replace(shard, tokens=min(shard.tokens, left[shard.source])))
            left[shard.source] -= shard.tokens
    return view


class Job:
    def __init__(self, config: Config, shards: Shards) -> None:
        self.config, self.run = config, Run(config.run_path)
        rows = embedding_rows(config.model.vocab_size, shards.vocab_size)
        self.model = config.model if config.init_from else replace(config.model, vocab_size=rows)
        train = config.train
        self.sample = (train.unique_tokens or 0) if train.unique_from == "everywhere" else 0
        self.shards = shards if self.sample else first_tokens(shards, train.unique_tokens, train.context)
        self.order = TrainingOrder(self.shards, train.context, config.seed, config.data.weights, self.sample)
        self.epoch_steps = self.order.epoch_windows / train.batch_size
        self.steps = run_steps(train, self.model.parameters, self.epoch_steps)

    def flops(self, steps: int) -> int:
        """6ND."""
        return 6 * self.model.parameters * steps * self.config.train.step_tokens

    def positions(self, step: int, rollbacks: Rollbacks) -> range:
        """The places in the data order of a step's sequences, over all devices."""
        size = self.config.train.batch_size
        first = rollbacks.batch_number(step) * size
        return range(first, first + size)

    def documents(self, step: int, rollbacks: Rollbacks) -> list[dict[str, Any]]:
        """The index rows of the documents in a step's batch."""
        windows: list[Window] = [self.order.window(position) for position in self.positions(step, rollbacks)]
        rows = []
        for stream in self.order.streams:
            if spans := [(start, self.order.context + 1) for each, start in windows if each is stream]:
                rows += self.shards.documents(stream, spans)
        return rows

    @cached_property
    def frequency_loss(self) -> float:
        """The entropy of single tokens, from the first half million that the run meets."""
        context = self.order.context
        windows = map(self.order.window, range(min(self.order.epoch_windows, 1 + 2**19 // context)))
        counts = np.bincount(np.concatenate([stream.read(start, context) for stream, start in windows]))
        shares = counts[counts > 0] / counts.sum()
        return float(-(shares * np.log(shares)).sum())

    def expectations(self, rollbacks: Rollbacks) -> Expectations:
        return Expectations(
            vocab_size=self.model.vocab_size,
            steps=self.steps,
            warmup_steps=self.config.optim.warmup_steps,
            epoch_steps=self.epoch_steps,
            frequency_loss=self.frequency_loss,
            pretrained=self.config.init_from is not None,
            restarts=rollbacks.first_steps,
        )

    def record_expectations(self) -> None:
        """So that a report reads the curve as the guard did, even far from the shards."""
        self.run.write("expectations", asdict(self.expectations(Rollbacks())))

    def record_data(self) -> None:
        """Note which shards the run trains on, or refuse others than it began with."""
        if self.config.init_from:
            initial = Codec.load(self.run.initial_path / TOKENIZER, self.config.tokenizer.end_token)
            same = initial.tokenizer.get_vocab() == self.shards.codec.tokenizer.get_vocab()
            require(same, f"The shards in data.prepared were not made with the tokenizer of {self.config.init_from}.")
        known = self.run.read("data").get("digest", self.shards.digest)
        require(
            known == self.shards.digest or not self.run.started(),
            f"{self.run.path} was trained on other tokens: the text in data.path or the tokenizer has changed. "
            f"Restore it, name the old shards with data.prepared=..., or {BRANCH}",
        )
        folder = self.shards.folder.resolve()
        relative = os.path.relpath(folder, self.run.path.resolve())
        self.run.write("data", {"digest": self.shards.digest, "path": str(folder), "path_from_run": relative})

    def disk_bytes(self) -> int:
        return sum(disk_bytes(self.config, self.model, self.steps, len(self.shards.codec.tokenizer.to_str())).values())

    def require_disk_space(self) -> None:
        saved = self.run.stable.checkpoints() | self.run.checkpoints()
        stored = [*saved.values(), *self.run.path.glob("snapshots/*/*")]
        needed = self.disk_bytes() - sum(path.stat().st_size for path in stored)
        free = shutil.disk_usage(self.run.path).free
        require(
            needed <= free,
            f"This run needs {needed / 1e9:,.1f} GB more for checkpoints and snapshots, and {self.run.path} has "
            f"{free / 1e9:,.1f} GB free. Free space, move run_dir, or raise snapshots.every.",
        )
