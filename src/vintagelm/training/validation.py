"""Validation loss, perplexity and bits per byte, over all sources and for each."""

import math

import torch
from torch import Tensor
from torchmetrics import Metric

from vintagelm.tokens.shards import Stream


class ValidationLoss(Metric):
    """Sums, not means of means, so that the result does not depend on how windows fall into batches or ranks."""

    totals: Tensor

    def __init__(self, streams: list[Stream]) -> None:
        super().__init__()
        self.sources = [stream.source for stream in streams]
        self.bytes_per_token = [stream.text_bytes / len(stream) for stream in streams]
        # For each source: micro-nats, targets, non-finite passes. Integers add exactly, on any device.
        self.add_state("totals", torch.zeros(len(streams), 3, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, source: int, loss: Tensor, targets: Tensor) -> None:
        finite = loss.isfinite()
        self.totals[source] += torch.stack([torch.where(finite, loss * 1e6, 0).long(), targets, (~finite).long()])

    def compute(self) -> Tensor:
        return self.totals

    def results(self) -> dict[str, float]:
        totals = self.compute().reshape(-1, 3).tolist()
        nats = [math.nan if failures else micro_nats / 1e6 for micro_nats, _, failures in totals]
        targets = [count for _, count, _ in totals]
        text_bytes = sum(count * ratio for count, ratio in zip(targets, self.bytes_per_token, strict=True))
        loss = sum(nats) / sum(targets)
        results = {
            "val_loss": loss,
            "val_perplexity": math.exp(min(loss, 700)),
            "val_bpb": sum(nats) / math.log(2) / text_bytes,
        }
        if len(self.sources) > 1:
            results |= {f"val_loss/{name}": nats[index] / targets[index] for index, name in enumerate(self.sources)}
        return results
