"""A run's optimisations, and which of them are worth trying on this machine."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from vintagelm.model import memory
from vintagelm.model.decoder import Decoder
from vintagelm.model.memory import Passes
from vintagelm.training.hardware import memory_bytes
from vintagelm.training.job import Job

# Runs of fewer FLOPs than these end sooner without the wait for the compiler.
COMPILE_PAYS_FROM = {"cpu": 3e13, "cuda": 3e15}
FP8_PAYS_FROM = 1e17
FP8_WIDTH = 768  # in narrower models the casts cost more than the products save
REPLAYED_STEP_FLOPS = 3e13  # a larger step keeps the GPU busy without a graph
ATTENTION_KERNELS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
}


@dataclass(frozen=True)
class FastPath:
    compiled: bool = False
    attention: str | None = None  # None: torch's own choice
    fp8: bool = False
    replayed: bool = False

    def apply(self, decoder: Decoder) -> None:
        if self.fp8:
            from vintagelm.training import fp8

            decoder.use_product(fp8.linear)
        if self.compiled:
            # The compile cache does not know that a graph depends on the choice of kernel.
            torch.compiler.config.cache_key_tag = self.attention or ""
            decoder.compile_parts()

    def kernels(self) -> AbstractContextManager[Any]:
        """To be held around the forward and backward passes."""
        return sdpa_kernel(ATTENTION_KERNELS[self.attention]) if self.attention else nullcontext()

    def __str__(self) -> str:
        used = {f"{self.attention} attention": self.attention, "fp8 products": self.fp8, "CUDA graphs": self.replayed}
        return ", ".join(["compiled" if self.compiled else "not compiled", *(name for name in used if used[name])])


def plan_passes(job: Job, dtype: torch.dtype, device: torch.device, ranks: int = 1, local_ranks: int = 1) -> Passes:
    train, shards = job.config.train, ranks if job.config.trainer.strategy == "fsdp2" else 1
    return memory.plan_passes(
        job.model,
        train.context,
        rows=math.ceil(train.batch_size / ranks),
        asked=train.micro_batch_size,
        budget=memory.USABLE_SHARE * memory_bytes(device, local_ranks) - memory.state_bytes(job.model, shards),
        item_bytes=dtype.itemsize,
        device=device.type,
    )


def candidates(job: Job, passes: Passes, dtype: torch.dtype, device: torch.device, ranks: int = 1) -> FastPath:
    """What is worth trying."""
    config, model, on_gpu = job.config, job.model, device.type == "cuda"
    flops = math.inf if config.compile is True else job.flops(job.steps)
    compiled = config.compile is not False and flops >= COMPILE_PAYS_FROM.get(device.type, math.inf)
    has_fp8 = on_gpu and dtype == torch.bfloat16 and torch.cuda.get_device_capability(device) >= (8, 9)
    fp8_pays = config.precision == "auto" and model.width >= FP8_WIDTH and flops >= FP8_PAYS_FROM
    # A graph holds on to its memory, and can record neither dropout's generators nor the ranks' exchange.
    replayable = on_gpu and ranks == 1 and passes.count == 1 and passes.roomy and not model.dropout
    return FastPath(
        compiled=compiled,
        fp8=compiled and has_fp8 and fp8_pays,
        replayed=config.compile is not False and replayable and job.flops(1) <= REPLAYED_STEP_FLOPS,
    )
