"""The LightningModule. One Lightning batch is one optimizer step, so nothing can happen halfway through one."""

import gc
import logging
import math
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor

from vintagelm.inference.snapshot import load_model
from vintagelm.model.decoder import Decoder
from vintagelm.model.loss import IGNORED
from vintagelm.training import checkpoints, hardware
from vintagelm.training.background import BackgroundWriter
from vintagelm.training.fast_path import EIGHT_BIT_TYPES, FastPath, candidates, plan_passes
from vintagelm.training.job import Job
from vintagelm.training.optimizer import MuonAdamW
from vintagelm.training.probe import Probe
from vintagelm.training.recovery import Rollbacks
from vintagelm.training.replay import Replayed
from vintagelm.training.resume import rewind
from vintagelm.training.run import Row
from vintagelm.training.schedule import lr_factor
from vintagelm.training.sharding import shard, shard_like, whole
from vintagelm.training.validation import ValidationLoss

log = logging.getLogger(__name__)

REQUESTS = ("stop", "checkpoint")


class Batch(NamedTuple):
    """One rank's share of a step."""

    step: int
    inputs: Tensor  # (passes, rows, T)
    targets: Tensor
    dropout_seeds: list[list[int]]


class LanguageModel(LightningModule):
    """Callbacks read `job`, `step` and `row`, and speak through `report`, `requests` and `end`."""

    def __init__(self, job: Job, requests: set[str]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.job = job
        self.decoder = Decoder(job.model)
        self.validation_loss = ValidationLoss(job.shards.streams("validation"))
        self.writer = BackgroundWriter()
        self.step = 0
        self.row: Row = {}  # the newest step's line of metrics.jsonl
        self.events: list[Row] = []
        self.requests = requests  # what this rank asks for...
        self.agreed: set[str] = set()  # ...and what any rank had asked for when the newest step was taken
        self.outcome = "finished"
        self.worth_saving = True
        self.saved: tuple[int, FastPath] | None = None  # what the newest checkpoint of this start records
        self.validating_step = False
        self.train_seconds = 0.0

    def setup(self, stage: str) -> None:
        """Go back to the newest sound checkpoint, or to the start. Rank 0 chooses for all."""
        gc.collect()  # after a rollback, the model before this one still holds the device's memory
        run = self.job.run
        # Sent and not read by each, since another node's view of a shared disk can lag.
        found: Any = (rewind(run, self.report), Rollbacks.of(run), run.metrics()) if self.is_first else None
        self.step, self.rollbacks, self.history = self.trainer.strategy.broadcast(found)
        self._saved_moments, so_far = {}, None
        if self.step:
            state = checkpoints.load(run.checkpoint_path(self.step))
            self.decoder.load_state_dict(state["weights"])
            self._saved_moments, self.train_seconds = state["optimizer"], state["train_seconds"]
            so_far = FastPath(products=next(filter(state.get, EIGHT_BIT_TYPES), None))
        elif self.job.config.init_from:
            self.decoder.load_state_dict(load_model(str(run.initial_path)).decoder.state_dict())
        else:
            self.decoder.initialise(self.job.config.seed)
        self._fit_to_hardware(so_far)

    def _fit_to_hardware(self, so_far: FastPath | None) -> None:
        config, trainer, device = self.job.config, self.trainer, self.trainer.strategy.root_device
        dtype = self.decoder.compute_dtype = hardware.compute_dtype(config.precision, device)
        self.sharded = config.trainer.strategy == "fsdp2" and trainer.world_size > 1
        passes = plan_passes(self.job, dtype, device, trainer.world_size, trainer.num_devices)
        self.passes = trainer.strategy.broadcast(passes)
        self.decoder.recomputed_blocks = self.passes.recomputed_blocks
        wanted = candidates(self.job, self.passes, dtype, device, trainer.world_size, so_far)
        if wanted.compiled:
            log.info("Compiling. The result is kept for the next start.")
        path = Probe(self.job, self.passes.rows, dtype, device).verify(wanted, fp8_if_slower=bool(so_far))
        on_all_ranks = trainer.strategy.reduce_boolean_decision(bool(path.products))
        self.fast_path = path if on_all_ranks else replace(path, products=None)
        if so_far and so_far.products and not self.fast_path.products:
            self.report(self.step, "rounding", f"Going on without {so_far.products}, which this start cannot use.")

    def configure_model(self) -> None:
        self.fast_path.apply(self.decoder)
        if self.sharded:
            shard(self.decoder, self.device_mesh["data_parallel"])  # type: ignore[index]

    def configure_optimizers(self) -> MuonAdamW:
        self.optimizer = self.fast_path.optimizer(self.decoder, self.job.config.optim)
        for name, weight in self.decoder.named_parameters():
            for key, saved in self._saved_moments.pop(name, {}).items():
                self.optimizer.state[weight][key] = shard_like(saved, weight) if saved.ndim else saved.to(weight.device)
        return self.optimizer

    def on_train_start(self) -> None:
        self._weights = list(self.decoder.parameters())
        self._backward = Replayed(self._gradients) if self.fast_path.replayed else self._gradients
        self._clock = time.perf_counter()

    def training_step(self, batch: Batch) -> None:
        config = self.job.config
        mean_loss, grad_norm = self._agree(self._backward(batch.inputs, batch.targets, seeds=batch.dropout_seeds))
        self.step = batch.step
        lr = config.optim.lr * lr_factor(config.optim, self.step, self.job.steps)
        lr *= self.rollbacks.in_force(self.step).lr_scale
        if math.isfinite(mean_loss) and math.isfinite(grad_norm):
            self.optimizer.lr = lr
            self.optimizer.step()

        self.row = {
            "step": self.step,
            "tokens": self.step * config.train.step_tokens,
            "loss": mean_loss,
            "lr": lr,
            "grad_norm": grad_norm,
            "tokens_per_s": round(config.train.step_tokens / self._lap(), 1),
        }
        # Lightning counts batches from the resume, so it is told step by step whether to validate.
        self.validating_step = self.step % (config.validation.every or self.job.steps) == 0 or self.at_last_step
        self.trainer.limit_val_batches = float(self.validating_step)

    def _gradients(self, inputs: Tensor, targets: Tensor, seeds: list[list[int]]) -> Tensor:
        """Leaves clipped gradients on the weights. Returns this rank's parts of the mean loss and of their norm."""
        config, world = self.job.config, self.trainer.world_size
        self.optimizer.zero_grad()
        loss = torch.zeros((), device=self.device)
        for index in range(self.passes.count):
            with self._gradient_sync(index == self.passes.count - 1), self.fast_path.kernels():
                share = self.decoder(inputs[index], targets[index], seeds[index]) / config.train.step_tokens
                self.manual_backward(share * world)  # the ranks' gradients are averaged, and we want their sum
            loss += share.detach()

        norm = torch.nn.utils.get_total_norm([weight.grad for weight in self._weights if weight.grad is not None])
        if config.optim.clip:
            torch.nn.utils.clip_grads_with_norm_(self._weights, config.optim.clip, norm)
        return torch.stack([loss, whole(norm) * self.is_first])

    def _gradient_sync(self, last_pass: bool) -> AbstractContextManager[Any]:
        """DDP reduces once a step. FSDP2 reduces at every pass, since waiting would mean whole gradients."""
        block = getattr(self.trainer.strategy, "block_backward_sync", None)
        return block() if block and not last_pass else nullcontext()

    def _agree(self, loss_and_norm: Tensor) -> tuple[float, float]:
        """The step's one wait for the device. All ranks get the same numbers, so they make the same decisions."""
        asked = torch.tensor([float(name in self.requests) for name in REQUESTS]).to(self.device, non_blocking=True)
        mine = torch.cat([loss_and_norm, asked])
        total_loss, first_norm, *votes = self.trainer.strategy.reduce(mine, reduce_op="sum").tolist()
        self.agreed = {name for name, count in zip(REQUESTS, votes, strict=True) if count}
        return total_loss, first_norm

    def _lap(self) -> float:
        previous, self._clock = self._clock, time.perf_counter()
        self.train_seconds += self._clock - previous
        return self._clock - previous

    def on_validation_model_zero_grad(self) -> None:
        if not self.fast_path.replayed:  # a graph writes to the same gradients for good, and would not set them again
            self.zero_grad()

    def validation_step(self, batch: tuple[int, Tensor, Tensor]) -> None:
        source, inputs, targets = batch
        # Validation is too short to repay a second compilation. Uncompiled, it is also free of 8-bit products.
        with torch.compiler.set_stance("force_eager") if self.fast_path.compiled else nullcontext():
            self.validation_loss.update(source, self.decoder(inputs, targets), (targets != IGNORED).sum())

    def on_validation_epoch_end(self) -> None:
        self.row |= self.validation_loss.results()
        self.validation_loss.reset()
        if self.sharded:
            self.decoder.reshard()  # type: ignore[operator]  # without a backward pass the root stays gathered
        self._lap()

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that writes."""
        return self.trainer.is_global_zero

    @property
    def at_last_step(self) -> bool:
        return self.step == self.job.steps

    def report(self, step: int, kind: str, message: str, **details: Any) -> None:
        if self.is_first:
            log.warning("Step %d: %s", step, message)
            self.events.append({"step": step, "kind": kind, "message": message, **details})
            self.job.run.add_event(self.events[-1])

    def end(self, outcome: str, save: bool = False) -> None:
        """Leave the loop after this step, on all ranks together: `stopped`, `diverged`, `rollback` or `restart`."""
        self.outcome, self.worth_saving, self.trainer.should_stop = outcome, save, True

    def copied_weights(self, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
        """Whole weights in host memory, on rank 0. All ranks must call it together."""
        return self._copied(dict(self.decoder.named_parameters()), dtype)

    def copied_state(self) -> dict[str, Any]:
        """A checkpoint's content, on rank 0. All ranks must call it together."""
        moments = {name: self._copied(self.optimizer.state[each]) for name, each in self.decoder.named_parameters()}
        facts = {"step": self.step, "train_seconds": self.train_seconds}
        facts |= {kind: self.fast_path.products == kind for kind in EIGHT_BIT_TYPES}
        return facts | {"weights": self.copied_weights(), "optimizer": moments}

    def _copied(self, tensors: dict[str, Any], dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
        gathered = ((name, whole(tensor.detach())) for name, tensor in tensors.items())
        return {name: tensor.to("cpu", dtype, copy=True) for name, tensor in gathered if self.is_first}
