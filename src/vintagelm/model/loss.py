"""Cross-entropy that never holds all logits: a chunk of tokens at a time, its gradient made on the spot."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vintagelm.model.memory import chunk_tokens

IGNORED = -100  # a target that counts for nothing
LEAST_PROBABILITY = 1e-37  # less could round to 0, so a token's training loss stops at 85 nats


def chunk_count(hidden: Tensor, head: Tensor) -> int:
    return math.ceil(len(hidden) / chunk_tokens(len(head), hidden.device.type))


def token_losses(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    """The loss at each target in fp32, shaped like `targets`. For use without gradients."""
    hidden, head = hidden.flatten(0, -2), head.to(hidden.dtype)
    chunks = chunk_count(hidden, head)
    losses = [
        F.cross_entropy(F.linear(rows, head).float(), wanted, ignore_index=IGNORED, reduction="none")
        for rows, wanted in zip(hidden.chunk(chunks), targets.flatten().chunk(chunks), strict=True)
    ]
    return torch.cat(losses).view_as(targets)


def _softmax_gradient(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's loss, and its gradient with respect to the logits. One fused kernel, with no compiling."""
    gradient = logits.softmax(dim=1)
    # Indexed, since on a CPU scatter_ would copy all of a bf16 matrix to fp32 and back.
    wanted = torch.arange(len(targets), device=targets.device), targets
    right = gradient[wanted]
    gradient[wanted] = torch.zeros_like(right)
    gradient[wanted] = -gradient.sum(1)  # not p - 1, of which bf16 keeps nothing when p is nearly 1
    return -right.float().clamp(min=LEAST_PROBABILITY).log(), gradient


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, module: "NextTokenLoss") -> Tensor:
        loss, *gradients = module.gradients(hidden.detach(), head.detach(), targets)
        ctx.save_for_backward(*gradients)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, Tensor, None, None]:
        hidden_gradient, head_gradient = ctx.saved_tensors
        return hidden_gradient.mul_(scale), head_gradient.mul_(scale), None, None


class NextTokenLoss(nn.Module):
    """The summed loss of `targets` (B, T), given `hidden` (B, T, D) and the head's weight (V, D)."""

    def forward(self, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return token_losses(hidden, head, targets).sum()
        return _WithGradients.apply(hidden.flatten(0, 1), head, targets.flatten(), self)

    def gradients(self, hidden: Tensor, head: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and its gradients with respect to `hidden` and `head`."""
        counted, targets = (targets != IGNORED)[:, None], targets.clamp(min=0)
        cast_head, chunks = head.to(hidden.dtype), chunk_count(hidden, head)
        head_gradient = torch.zeros_like(cast_head)
        losses, hidden_gradients = [], []
        for rows, wanted in zip((hidden * counted).chunk(chunks), targets.chunk(chunks), strict=True):
            loss, gradient = _softmax_gradient(rows @ cast_head.T, wanted)
            losses.append(loss)
            hidden_gradients.append(gradient @ cast_head)
            head_gradient.addmm_(gradient.T, rows)  # in place, since a product of the head's size is slow to add
        return (torch.cat(losses) * counted[:, 0]).sum(), torch.cat(hidden_gradients) * counted, head_gradient
