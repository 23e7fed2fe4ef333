"""Muon for the blocks' matrices and AdamW for the rest, as one optimizer."""

from collections import defaultdict
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.optim.adamw import adamw

from vintagelm.model.decoder import Decoder
from vintagelm.training.config import OptimConfig
from vintagelm.training.replay import Replayed
from vintagelm.training.sharding import shard_like, whole

# A quintic that drives every singular value to about 1 in five steps: the one torch.optim.Muon uses.
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
# Three minimax quintics, which bring those between 0.02 and 1 to within a tenth of 1.
QUICK_NEWTON_SCHULZ = [(7.6079, -21.2396, 15.2680), (3.2180, -2.4132, 0.5015), (2.2203, -1.5959, 0.4109)]
REFERENCE_WIDTH = 128  # at which optim.embedding_lr_ratio applies as it stands


def orthogonalise(matrices: Tensor, quickly: bool = False) -> Tensor:
    """For each matrix of a stack, roughly the nearest orthogonal one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices  # the Gram matrix is then the small one
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if quickly:
        x = _first_quick_step(x)
    for a, b, c in QUICK_NEWTON_SCHULZ[1:] if quickly else NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


def _first_quick_step(x: Tensor) -> Tensor:
    """The step's own products bound the largest singular value closely, so it can scale that up to nearly 1."""
    a, b, c = QUICK_NEWTON_SCHULZ[0]
    gram = x @ x.mT
    square = gram @ gram
    scale = square.norm(dim=(1, 2), keepdim=True).clamp(min=1e-14) ** -0.25
    polynomial = gram * (b * scale**3) + square * (c * scale**5)
    polynomial.diagonal(dim1=1, dim2=2).add_(a * scale[:, 0])
    return polynomial @ x


def orthogonalise_together(matrices: Tensor, quickly: bool = False) -> Tensor:
    """The same, with each rank doing its share of the stack."""
    if not dist.is_initialized():
        return orthogonalise(matrices, quickly)
    share = -(-len(matrices) // dist.get_world_size())
    mine = matrices[dist.get_rank() * share :][:share]
    padded = matrices.new_zeros(share, *matrices.shape[1:])
    padded[: len(mine)] = orthogonalise(mine, quickly)
    results = matrices.new_empty(dist.get_world_size(), *padded.shape)
    dist.all_gather(list(results), padded)
    return results.flatten(0, 1)[: len(matrices)]


class MuonAdamW(torch.optim.Optimizer):
    """Groups marked `muon` hold matrices of one shape. With optim=adamw there are none."""

    def __init__(self, decoder: Decoder, config: OptimConfig, replayed: bool = False, quickly: bool = False) -> None:
        self.config, self.compute_dtype, self.lr = config, decoder.compute_dtype, config.lr
        self.quickly = quickly
        self._centred = [decoder.embedding.weight] if config.centre_embedding and decoder.config.tied else []
        self._replay = Replayed(self._update) if replayed else None
        muon = config.kind == "muon"
        vectors, embeddings, matrices = [], [], defaultdict(list)
        for name, weight in decoder.named_parameters():
            if weight.ndim == 1:
                vectors.append(weight)
            elif name.startswith("blocks."):
                matrices[weight.shape].append(weight)
            else:
                embeddings.append(weight)

        def group(params: list[Any], ratio: float, decay: float, muon: bool = False) -> dict[str, Any]:
            return {"params": params, "lr_ratio": ratio, "weight_decay": decay, "muon": muon}

        # The logits sum over the width, so a wider head needs smaller steps. optim=adamw keeps one rate for all.
        narrowness = min(2.0, REFERENCE_WIDTH / decoder.config.width) if muon else 1.0
        groups = [
            group(vectors, config.vector_lr_ratio, 0.0),
            group(embeddings, config.embedding_lr_ratio * narrowness, config.weight_decay),
            *(group(alike, 1.0, config.weight_decay, muon) for alike in matrices.values()),
        ]
        super().__init__(groups, {})

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        self.update(self.lr)
        return loss

    def update(self, lr: float) -> None:
        """A step that torch's hooks do not see. It overwrites the gradients."""
        if self._replay:  # a graph would keep a plain number for good
            self._replay(torch.full((), lr, device=self.param_groups[0]["params"][0].device))
        else:
            self._update(lr)

    @torch.no_grad()
    def _update(self, lr: Any) -> None:
        sums = [weight.sum(0) for weight in self._centred]
        for group in self.param_groups:
            update = self._muon if group["muon"] else self._adamw
            update(group["params"], lr * group["lr_ratio"], group["weight_decay"])
        # The head's gradients sum to zero over the vocabulary, but Adam's steps do not. The shift that they give
        # all rows means nothing to the softmax, and in a tied embedding it would reach every token's input.
        for weight, before in zip(self._centred, sums, strict=True):
            weight -= (weight.sum(0) - before) / len(weight)

    def _moments(self, weights: list[Any], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                zeros = torch.zeros((), device=weight.device) if name == "step" else torch.zeros_like(weight)
                self.state[weight][name] = zeros
        return [self.state[weight][name] for weight in weights]

    def _adamw(self, weights: list[Any], lr: Any, weight_decay: float) -> None:
        means, squares, steps = (self._moments(weights, name) for name in ("exp_avg", "exp_avg_sq", "step"))
        beta1, beta2 = self.config.betas
        settings = {"lr": lr, "beta1": beta1, "beta2": beta2, "weight_decay": weight_decay, "eps": 1e-8}
        gradients = [weight.grad for weight in weights]
        adamw(weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False, **settings)

    def _muon(self, weights: list[Any], lr: Any, weight_decay: float) -> None:
        gradients, momenta = [weight.grad for weight in weights], self._moments(weights, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - self.config.momentum)
        torch._foreach_lerp_(gradients, momenta, self.config.momentum)  # Nesterov's look-ahead

        stack = torch.stack([whole(each.to(self.compute_dtype)) for each in gradients])
        updates = orthogonalise_together(stack, self.quickly)
        rows, columns = weights[0].shape
        updates = updates.to(torch.float32, memory_format=torch.contiguous_format)
        updates *= -lr * max(1, rows / columns) ** 0.5
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_add_(weights, [shard_like(*pair) for pair in zip(updates, weights, strict=True)])
