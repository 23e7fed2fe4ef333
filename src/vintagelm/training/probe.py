"""Tries each optimisation at a run's start against the plain computation, and leaves out what fails."""

import logging
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from vintagelm.model.decoder import Decoder
from vintagelm.model.loss import IGNORED
from vintagelm.training.fast_path import ATTENTION_KERNELS, FastPath
from vintagelm.training.job import Job
from vintagelm.training.optimizer import MuonAdamW
from vintagelm.training.replay import Replayed

log = logging.getLogger(__name__)

BF16_ERROR, EIGHT_BIT_ERROR = 0.1, 0.3  # relative: a few times what rounding alone gives
CHECKED_CONTEXT = 2048
FP8_GAIN = 1.05  # the least that is worth its rounding


class Probe:
    """One block of the model on one pass of random tokens. At the run's shapes, so the run reuses what it compiles."""

    def __init__(self, job: Job, rows: int, dtype: torch.dtype, device: torch.device) -> None:
        self.config, self.optim = replace(job.model, layers=1, zero_init=False), job.config.optim
        self.dtype, self.device = dtype, device
        shape = 2, rows, job.config.train.context
        batch = torch.randint(job.model.vocab_size, shape, generator=torch.Generator().manual_seed(0))
        self.tokens, self.targets = batch.to(device)
        self.targets[1:] = IGNORED  # so that the plain pass needs only one row
        self.seeds = range(rows)

    def verify(self, wanted: FastPath, fp8_if_slower: bool = False) -> FastPath:
        """The parts of `wanted` that work here, with the fastest attention that does."""
        path = FastPath(attention=self._fastest_attention())
        # Whole, since compiling is slow on a CPU; and not timed, since a CPU's results must not depend on a clock.
        if wanted.products == "int8" and self._passes("int8", wanted):
            return wanted
        if wanted.compiled:
            path = self._compiled(path)
        if wanted.products == "fp8" and path.compiled:
            fp8 = replace(path, products="fp8")
            path = fp8 if self._passes("fp8", fp8, faster_than=None if fp8_if_slower else path) else path
        return replace(path, replayed=wanted.replayed and self._passes("CUDA graphs", replace(path, replayed=True)))

    def _compiled(self, path: FastPath) -> FastPath:
        """Compiling is worth more than the choice of attention, should the two not work together."""
        if path.attention:
            if self._passes(f"compiled {path.attention} attention", replace(path, compiled=True)):
                return replace(path, compiled=True)
            torch.compiler.reset()  # or the code just compiled would be used again
        return FastPath(compiled=True) if self._passes("torch.compile", FastPath(compiled=True)) else path

    def _passes(self, name: str, path: FastPath, faster_than: FastPath | None = None) -> bool:
        try:
            if not (error := self.error(path)) < (EIGHT_BIT_ERROR if path.products else BF16_ERROR):  # NaN fails too
                problem = f"its results are off by {error:.0%}"
            elif faster_than and (gain := self._seconds(faster_than) / self._seconds(path)) < FP8_GAIN:
                problem = f"it runs at only {gain:.2f} times the speed of bf16"
            else:
                return True
        except Exception as failure:  # a missing compiler, a fault in Inductor, an unsupported card
            problem = str(failure).strip().partition("\n")[0] or repr(failure)
        log.warning("Training without %s: %s", name, problem)
        return False

    def error(self, path: FastPath) -> float:
        """How far the path's gradients, and its updates if they are replayed, are from the plain ones."""
        gradients: Callable[[Tensor], list[Tensor]] = partial(self._gradients, self._decoder(path))
        with path.kernels():
            if path.replayed:
                gradients = Replayed(gradients)
                for _ in range(2):  # recorded on other tokens than those that it is checked on
                    gradients(self.tokens.flip(1))
            ours, plain = gradients(self.tokens), self._gradients(self._decoder(FastPath()), self.tokens[:1])
        error = _distance(ours, plain)
        if path.replayed:
            error += _distance(self._updates(plain, replayed=True), self._updates(plain, replayed=False))
        return error

    def _updates(self, gradients: list[Tensor], replayed: bool) -> list[Tensor]:
        decoder = self._decoder(FastPath())
        optimizer = MuonAdamW(decoder, self.optim, replayed)
        start = [weight.detach().clone() for weight in decoder.parameters()]
        for weight, gradient in zip(decoder.parameters(), gradients, strict=True):
            weight.grad = gradient.clone()
        for lr in (0.001, 0.002, 0.01):
            optimizer.update(lr)
        return [weight.detach() - first for weight, first in zip(decoder.parameters(), start, strict=True)]

    def _seconds(self, path: FastPath) -> float:
        decoder = self._decoder(path)
        with path.kernels():
            return _best_seconds(lambda: decoder.hidden(self.tokens, None, self.seeds).sum().backward())

    def _decoder(self, path: FastPath) -> Decoder:
        decoder = Decoder(self.config, self.dtype).initialise(0).to(self.device)
        path.apply(decoder)
        return decoder

    def _gradients(self, decoder: Decoder, tokens: Tensor) -> list[Tensor]:
        loss = decoder(tokens, self.targets[: len(tokens)], self.seeds[: len(tokens)])
        weights = dict(decoder.named_parameters())
        gradients = zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True)
        # A key's bias shifts all scores alike, so its gradient is mostly rounding.
        return [gradient * (not name.endswith("key.bias")) for name, gradient in gradients]

    def _fastest_attention(self) -> str | None:
        if self.device.type != "cuda" or self.dtype != torch.bfloat16:
            return None
        config, (rows, context) = self.config, self.tokens.shape
        generator = torch.Generator(self.device).manual_seed(0)
        shapes = [(rows, context, heads, config.head_width) for heads in (config.heads, *[config.key_heads] * 2)]
        inputs = [torch.randn(each, generator=generator, device=self.device).transpose(1, 2) for each in shapes]
        # The plain kernel holds every score, so it gets only a corner of the inputs, and the rest counts for nothing.
        weights = inputs[0].flip(3)
        weights[:, :, CHECKED_CONTEXT:] = 0

        def corner(tensors: list[Tensor]) -> list[Tensor]:
            return [each[:1, : each.shape[1] // config.key_heads, :CHECKED_CONTEXT] for each in tensors]

        with warnings.catch_warnings(action="ignore"):  # that the backward pass's thread had no CUDA context yet
            expected, seconds = _attend(SDPBackend.MATH, *corner([*inputs, weights])), {}
        inputs = [each.bfloat16() for each in [*inputs, weights]]
        for name, kernel in ATTENTION_KERNELS.items():
            with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):  # not on this card, or this shape
                if _distance(corner(_attend(kernel, *inputs)), expected) < BF16_ERROR:
                    seconds[name] = _best_seconds(partial(_attend, kernel, *inputs))
        return min(seconds, key=seconds.__getitem__, default=None)


def _attend(kernel: SDPBackend, query: Tensor, key: Tensor, value: Tensor, weights: Tensor) -> list[Tensor]:
    """The attention's output, and the gradients of its sum under `weights`."""
    query, key, value = (each.detach().requires_grad_() for each in (query, key, value))
    with sdpa_kernel(kernel):
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=key.shape != query.shape)
        return [mixed.detach(), *torch.autograd.grad(mixed, (query, key, value), weights)]


def _distance(ours: list[Tensor], expected: list[Tensor]) -> float:
    """The worst tensor's relative error, since the optimizer scales each alone."""
    errors = [(each - plain).norm() / plain.norm().clamp(min=1e-30) for each, plain in zip(ours, expected, strict=True)]
    return float(torch.stack(errors).max())


def _best_seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
