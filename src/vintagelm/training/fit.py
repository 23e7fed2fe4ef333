"""Driving Lightning's Trainer over a job, once more after each rollback or restart."""

import logging
import os
import warnings
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import loky
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException

from vintagelm.errors import UserError, require
from vintagelm.training import hardware
from vintagelm.training.callback import StepCallback
from vintagelm.training.config import TrainerConfig
from vintagelm.training.job import Job
from vintagelm.training.module import LanguageModel


def fit(job: Job) -> str:
    """Train until the run has `finished`, `stopped` or `diverged`, and return which."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")  # advice on settings that are deliberate here
    hardware.keep_freed_memory()

    nodes = [*job.config.callbacks.values(), *job.config.logger.values()]
    callbacks = [_build(node) for node in nodes if node]
    status = "stopped"
    requests: set[str] = set()  # they outlast each model, so that a stop is not lost in a rollback
    try:
        while (outcome := _fit_once(job, callbacks, requests)) in ("rollback", "restart"):
            pass
        status = outcome
    except SIGTERMException:  # Lightning's own handler is in place for an instant before ours
        pass
    except torch.OutOfMemoryError as error:
        raise UserError("The device ran out of memory. Free it, or set a smaller train.micro_batch_size.") from error
    finally:
        with ExitStack() as closing:  # in order, and all of them even if one raises
            for callback in reversed(callbacks):
                if isinstance(callback, StepCallback):
                    closing.callback(callback.close, status)
    return status


def _fit_once(job: Job, callbacks: list[Any], requests: set[str]) -> str:
    model = LanguageModel(job, requests)
    _trainer(job.config.trainer, callbacks).fit(model, datamodule=_build(job.config.datamodule))
    model.writer.wait()
    return model.outcome


def _build(node: dict[str, Any]) -> Any:
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        raise UserError(f"Could not build {node.get('_target_')}: {error.__cause__ or error}") from error


def _trainer(config: TrainerConfig, callbacks: list[Any]) -> Trainer:
    accelerator = hardware.best_device().type if config.accelerator == "auto" else config.accelerator
    if config.accelerator == "auto" and accelerator == "cpu" and "CUDA_VISIBLE_DEVICES" not in os.environ:
        require(
            not Path("/dev/nvidiactl").exists(),
            "There is an NVIDIA GPU that torch cannot use. `vintagelm doctor` says why; "
            "or train without it, with trainer.accelerator=cpu.",
        )
    room = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 8 * loky.cpu_count()}
    present = room[accelerator]
    devices = config.devices if config.devices != "auto" else 1 if accelerator == "cpu" else present
    require(
        0 < devices <= present,
        f"trainer.devices={config.devices}, but there is room for {present} on {accelerator}. "
        "Change it or trainer.accelerator.",
    )

    ranks, timeout = devices * config.num_nodes, timedelta(minutes=config.timeout_minutes)
    strategy: Any = "auto"
    if ranks > 1 and config.strategy == "fsdp2":
        strategy = ModelParallelStrategy(data_parallel_size=ranks, tensor_parallel_size=1, timeout=timeout)
    elif ranks > 1:
        # Otherwise DDP regroups gradients after its first step, and a resumed run would add them in another order.
        fixed_order = accelerator == "cpu"
        torch._dynamo.config.optimize_ddp = False  # each block is a graph of its own already
        strategy = DDPStrategy(
            timeout=timeout, broadcast_buffers=False, gradient_as_bucket_view=True, find_unused_parameters=fixed_order
        )
    return Trainer(
        accelerator=accelerator,
        devices=devices,
        num_nodes=config.num_nodes,
        strategy=strategy,
        callbacks=list(callbacks),
        max_epochs=1,  # the data module hands out exactly the steps that remain
        val_check_interval=1,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        inference_mode=False,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
