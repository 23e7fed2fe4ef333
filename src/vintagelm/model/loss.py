"""Cross-entropy that never holds all logits: a chunk of tokens at a time, its gradient made on the spot."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vintagelm.model.memory import CHUNK_LOGITS

IGNORED = -100  # a target that counts for nothing


def chunk_count(hidden: Tensor, head: Tensor) -> int:
    return math.ceil(len(hidden) * len(head) / CHUNK_LOGITS[hidden.device.type])


def token_losses(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    """The loss at each target in fp32, shaped like `targets`. For use without gradients."""
    hidden, head = hidden.flatten(0, -2), head.to(hidden.dtype)
    chunks = chunk_count(hidden, head)
    losses = [
        F.cross_entropy(F.linear(rows, head).float(), wanted, ignore_index=IGNORED, reduction="none")
        for rows, wanted in zip(hidden.chunk(chunks), targets.flatten().chunk(chunks), strict=True)
    ]
    return torch.cat(losses).view_as(targets)


class SoftmaxGradient(nn.Module):
    """Each token's loss, and that loss's gradient with respect to the logits."""

    def forward(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        counted, targets = (targets != IGNORED)[:, None], targets.clamp(min=0)[:, None]
        log_probabilities = logits.log_softmax(dim=-1, dtype=torch.float32)
        losses = -log_probabilities.gather(1, targets) * counted
        if torch.compiler.is_compiling():  # a comparison fuses into one pass; run eagerly, it would be the slowest
            is_target = torch.arange(logits.shape[1], device=logits.device) == targets
            gradient = (log_probabilities.exp() - is_target.float()) * counted
        else:
            gradient = log_probabilities.exp_().scatter_add_(1, targets, -torch.ones_like(losses)).mul_(counted)
        return losses[:, 0], gradient.to(logits.dtype)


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

    def __init__(self) -> None:
        super().__init__()
        self.softmax = SoftmaxGradient()

    def forward(self, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return token_losses(hidden, head, targets).sum()
        return _WithGradients.apply(hidden.flatten(0, 1), head, targets.flatten(), self)

    def gradients(self, hidden: Tensor, head: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and its gradients with respect to `hidden` and `head`."""
        cast_head, chunks = head.to(hidden.dtype), chunk_count(hidden, head)
        head_gradient = torch.zeros_like(head)
        losses, hidden_gradients = [], []
        for rows, wanted in zip(hidden.chunk(chunks), targets.chunk(chunks), strict=True):
            loss, gradient = self.softmax(rows @ cast_head.T, wanted)
            losses.append(loss)
            hidden_gradients.append(gradient @ cast_head)
            if rows.dtype == head.dtype:  # in place: a product of the head's size for each chunk is slow to add
                head_gradient.addmm_(gradient.T, rows)
            else:
                head_gradient += gradient.T @ rows
        return torch.cat(losses).sum(), torch.cat(hidden_gradients), head_gradient
