"""A run's optimisations, and which of them are worth trying on this machine."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor import config as inductor
from torch.nn.attention import SDPBackend, sdpa_kernel

from vintagelm.model import memory
from vintagelm.model.config import ModelConfig
from vintagelm.model.decoder import Decoder
from vintagelm.model.memory import Passes
from vintagelm.training.config import OptimConfig
from vintagelm.training.hardware import has_slow_int8, memory_bytes
from vintagelm.training.job import Job
from vintagelm.training.optimizer import MuonAdamW

# Less work than this ends sooner without the wait for the compiler. On a CPU it is for each core.
# Compiling speeds up what lies between the products, so its work is in activations: tokens x layers x width.
COMPILE_PAYS_FROM = {"cpu": 6e8, "cuda": 1e11}
EIGHT_BITS_PAY_FROM, SLOW_INT8_PAYS_FROM = {"fp8": 1e17, "int8": 6e12}, 2e13  # FLOPs
# In smaller products the casts cost more than they save.
FP8_WIDTH, INT8_WIDTH, SLOW_INT8_WIDTH, INT8_VOCABULARY = 768, 128, 256, 1024
# By default Inductor stores a long formula's result in fp32, rather than repeat it in each of the casts.
FP8_COMPILING = {"realize_opcount_threshold": 100}
INT8_PASS_LOGITS = 2**28  # which the loss holds twice
INT8_PASS_TOKENS = 2**17  # so that a sum over them stays within 32 bits
EIGHT_BIT_TYPES = tuple(EIGHT_BITS_PAY_FROM)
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
    products: str | None = None  # one of EIGHT_BIT_TYPES; None: in the activations' type
    replayed: bool = False

    def apply(self, decoder: Decoder) -> None:
        if self.products == "fp8":
            from vintagelm.training import fp8

            decoder.use_product(fp8.linear)
        if self.products == "int8":
            from vintagelm.training import int8

            blocks, head = _int8_parts(decoder.config)
            if blocks:
                decoder.use_product(int8.linear)
            if head:
                decoder.loss = int8.Loss()
        if self.compiled:
            # The compile cache does not know that a graph depends on the choice of kernel.
            torch.compiler.config.cache_key_tag = self.attention or ""
            if torch.cpu._is_avx2_supported():  # Inductor's trial builds take ten seconds, and the probe is one
                inductor.cpp.vec_isa_ok = True
            decoder.compile_parts(FP8_COMPILING if self.products == "fp8" else None)

    def optimizer(self, decoder: Decoder, config: OptimConfig) -> MuonAdamW:
        """Beside int8 products, Muon's own in fp32 would take a fifth of a small batch's step."""
        return MuonAdamW(decoder, config, self.replayed, quickly=self.products == "int8")

    def kernels(self) -> AbstractContextManager[Any]:
        """To be held around the forward and backward passes."""
        return sdpa_kernel(ATTENTION_KERNELS[self.attention]) if self.attention else nullcontext()

    def __str__(self) -> str:
        used = {
            f"{self.attention} attention": self.attention,
            f"{self.products} products": self.products,
            "CUDA graphs": self.replayed,
        }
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


def candidates(
    job: Job, passes: Passes, dtype: torch.dtype, device: torch.device, ranks: int = 1, so_far: FastPath | None = None
) -> FastPath:
    """What is worth trying. A resumed run keeps the rounding that it has had `so_far`, wherever it can."""
    config, model = job.config, job.model
    if config.compile is False:
        return FastPath()
    steps = math.inf if config.compile is True else job.steps
    if device.type == "cpu":
        steps /= ranks * torch.get_num_threads()
    flops, activations = steps * job.flops(1), steps * config.train.step_tokens * model.layers * model.width
    products = _eight_bit_offer(job, passes, dtype, device)
    if products and not (so_far.products == products if so_far else _pays(products, model, flops)):
        products = None
    # A graph holds on to its memory, and can record neither dropout's generators nor the ranks' exchange.
    replayable = device.type == "cuda" and ranks == 1 and passes.count == 1 and passes.roomy and not model.dropout
    return FastPath(
        compiled=bool(products) or activations >= COMPILE_PAYS_FROM.get(device.type, math.inf),
        products=products,
        replayed=replayable and job.flops(1) <= REPLAYED_STEP_FLOPS,
    )


def _eight_bit_offer(job: Job, passes: Passes, dtype: torch.dtype, device: torch.device) -> str | None:
    """The 8-bit type that suits this device and run, however long it is."""
    config, model, tokens = job.config, job.model, passes.rows * job.config.train.context
    if config.precision != "auto":
        return None
    if device.type == "cuda":
        has_fp8 = dtype == torch.bfloat16 and torch.cuda.get_device_capability(device) >= (8, 9)
        return "fp8" if has_fp8 and model.width >= FP8_WIDTH else None
    has_int8 = device.type == "cpu" and dtype == torch.float32 and torch.cpu._is_avx2_supported()
    fits = any(_int8_parts(model)) and tokens <= min(INT8_PASS_TOKENS, INT8_PASS_LOGITS // model.vocab_size)
    # Pretrained models have outlying features that integers cannot hold, and a sweep's jobs must all round alike.
    return "int8" if has_int8 and fits and not config.init_from and not config.sweep.member else None


def _pays(products: str, model: ModelConfig, flops: float) -> bool:
    if products == "int8" and has_slow_int8():
        return model.width >= SLOW_INT8_WIDTH and flops >= SLOW_INT8_PAYS_FROM
    return flops >= EIGHT_BITS_PAY_FROM[products]


def _int8_parts(model: ModelConfig) -> tuple[bool, bool]:
    """Whether int8 pays in the blocks, and in the head."""
    return model.width >= INT8_WIDTH, model.vocab_size >= INT8_VOCABULARY
