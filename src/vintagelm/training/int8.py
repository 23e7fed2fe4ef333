"""Products in int8 by oneDNN, for x86 CPUs without bf16. Worth it only when compiled, which fuses the rounding.

Without VNNI, neighbouring terms are added in 16 bits and would saturate. So one operand of each product has 7 bits.
"""

from typing import Any

import torch
from torch import Tensor

from vintagelm.model.decoder import as_product
from vintagelm.model.loss import IGNORED, NextTokenLoss, chunk_count

EIGHT_BITS, SEVEN_BITS = 127, 63  # the largest magnitudes
GOLDEN_RATIO = (5**0.5 - 1) / 2  # whose multiples spread most evenly over [0, 1)
_UNSCALED, _CENTRED = torch.ones(1), torch.zeros(1, dtype=torch.long)

Rounded = tuple[Tensor, Tensor]  # integers, and the scale of each row or column


def _multiply_packed(left: Tensor, top: int, right: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_pointwise(
        left, 1.0, top + 1, right, _UNSCALED, _CENTRED, None, 1.0, 0, torch.float32, "none", [], ""
    )


@torch.library.custom_op("vintagelm::int8_multiply", mutates_args=())
def multiply(left: Tensor, top: int, right: Tensor) -> Tensor:
    """(left - top - 1) @ right in fp32, for a uint8 and an int8 matrix."""
    return _multiply_packed(left.contiguous(), top, right.contiguous().to_mkldnn())


multiply.register_fake(lambda left, top, right: left.new_empty(len(left), right.shape[1], dtype=torch.float32))


def _scale(x: Tensor, dim: int, top: int) -> Tensor:
    return x.abs().amax(dim, keepdim=True).clamp(min=1e-30) / top


def _left(x: Tensor, top: int) -> Rounded:
    scale = _scale(x, 1, top)
    return (x * (1 / scale) + (top + 1.5)).to(torch.uint8).contiguous(), scale


def _right(x: Tensor, top: int) -> Rounded:
    scale = _scale(x, 0, top)
    return (x * (1 / scale)).round().to(torch.int8).contiguous(), scale


def product(left: Tensor, right: Tensor, left_top: int = EIGHT_BITS, right_top: int = SEVEN_BITS) -> Tensor:
    (left, row_scale), (right, column_scale) = _left(left, left_top), _right(right, right_top)
    return multiply(left, left_top, right) * row_scale * column_scale


class _Linear(torch.autograd.Function):
    """Gradients have the longest tails and weights the shortest, which decides who gets the eighth bit."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        if gradient.shape[1] <= x.shape[1]:  # transposing is slow, so it falls to the narrower one
            return product(gradient, weight), product(gradient.T, x)
        return product(gradient, weight), product(x.T, gradient, SEVEN_BITS, EIGHT_BITS).T


linear = as_product(_Linear)


@torch.compile(dynamic=False)
def _head_operands(hidden: Tensor, head: Tensor) -> tuple[Rounded, ...]:
    return _left(hidden, EIGHT_BITS), _left(hidden.T, SEVEN_BITS), _right(head.T, SEVEN_BITS), _right(head, SEVEN_BITS)


@torch.compile(dynamic=False)
def _softmax_gradient(
    sums: Tensor, row_scale: Tensor, column_scale: Tensor, targets: Tensor, ids: Tensor, phases: Tensor
) -> tuple[Tensor, Tensor]:
    """Each token's loss, and its gradient with respect to the logits in steps of 1/127.

    Most probabilities are far below one step, so they are rounded up or down at random, which keeps their mean.
    The chance comes from the last bits of each row's total, so that a resumed run draws the same.
    """
    logits, counted = sums * row_scale * column_scale, targets != IGNORED
    largest = logits.amax(1, keepdim=True)
    odds = (logits - largest).exp()
    total = odds.sum(1, keepdim=True)
    losses = (total.log() + largest - logits.gather(1, targets.clamp(min=0))) * counted
    chance = (total.view(torch.int32).long() * round(2**24 * GOLDEN_RATIO) % 2**24) / 2**24 + phases
    steps = (odds * (EIGHT_BITS * counted / total) + (chance - chance.floor())).floor().clamp(max=EIGHT_BITS)
    return losses, torch.where(ids == targets, steps - EIGHT_BITS, steps).to(torch.int8)


@torch.compile(dynamic=False)
def _transposed(sums: Tensor, scale: Tensor) -> Tensor:
    return (sums * scale).T.contiguous()


class Loss(NextTokenLoss):
    """Keeps one byte for each logit of the pass, so that the head's gradient is a single product."""

    def gradients(self, hidden: Tensor, head: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, features, (forward, logit_scale), (backward, hidden_scale) = _head_operands(hidden, head)
        forward, backward, chunks = forward.to_mkldnn(), backward.to_mkldnn(), chunk_count(hidden, head)
        ids = torch.arange(len(head), dtype=torch.float32)  # as floats, they are compared eight at a time
        phases = (ids.double() * GOLDEN_RATIO % 1).float()
        gradient = torch.empty(len(hidden), len(head), dtype=torch.int8)
        losses, hidden_sums = [], []
        parts = (each.chunk(chunks) for each in (*tokens, targets[:, None], gradient))
        for rows, row_scale, wanted, kept in zip(*parts, strict=True):
            sums = _multiply_packed(rows, EIGHT_BITS, forward)
            loss, steps = _softmax_gradient(sums, row_scale, logit_scale, wanted, ids, phases)
            losses.append(loss)
            kept.copy_(steps)
            hidden_sums.append(_multiply_packed(steps.view(torch.uint8).add_(EIGHT_BITS + 1), EIGHT_BITS, backward))
        head_gradient = _transposed(multiply(features[0], SEVEN_BITS, gradient), features[1] / EIGHT_BITS)
        return torch.cat(losses).sum(), torch.cat(hidden_sums) * (hidden_scale / EIGHT_BITS), head_gradient
