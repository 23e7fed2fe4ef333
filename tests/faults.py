"""Faults for real runs to meet, named in overrides: see `callback` and `data`."""

import os
import signal
import threading
from pathlib import Path

import torch

from vintagelm.data_modules.packed import PackedDataModule
from vintagelm.training import fast_path
from vintagelm.training.callback import StepCallback


def _arguments(settings):
    return "".join(f",{key}:{value}" for key, value in settings.items())


def callback(name, /, **settings):
    return f"+callbacks.{name}={{_target_:faults.{name}{_arguments(settings)}}}"


def data(name, **settings):
    return f"+datamodule={{_target_:faults.{name}{_arguments(settings)}}}"


def first_time(model, name):
    """True once in a run's life, however often it is started."""
    marker = Path(f"{model.job.run.path}.{name}")
    fresh = not marker.exists()
    marker.touch()
    return fresh


class Signal(StepCallback):
    """One rank signals itself after a step, once."""

    def __init__(self, step, name="SIGKILL", rank=0):
        self.step, self.number, self.rank = step, getattr(signal, name), rank

    def on_step_end(self, model):
        if (model.step, model.global_rank) == (self.step, self.rank) and first_time(model, f"signal-{self.step}"):
            model.writer.wait()
            os.kill(os.getpid(), self.number)


class SignalInSave(StepCallback):
    """A second signal, which comes when the loop has ended and its checkpoint is still being written."""

    def __init__(self):
        self.ended = threading.Event()

    def on_start(self, model):
        save = torch.save

        def signalled_save(*arguments, **options):
            if model.outcome == "stopped":
                self.ended.wait()
                os.kill(os.getpid(), signal.SIGTERM)
            save(*arguments, **options)

        torch.save = signalled_save

    def teardown(self, *_, **__):
        self.ended.set()


class SignalInSecondSetUp(StepCallback):
    set_ups = 0

    def setup(self, *_, **__):
        self.set_ups += 1
        if self.set_ups == 2:
            os.kill(os.getpid(), signal.SIGTERM)


class WantingInt8(StepCallback):
    """Shows the run a CPU with no bf16 and with quick int8."""

    def __init__(self):
        torch.cpu._is_avx512_bf16_supported = lambda: False
        fast_path.has_slow_int8 = lambda: False


class KillInSave(StepCallback):
    """Dies with half of a checkpoint written."""

    def __init__(self, step):
        self.step = step

    def setup(self, trainer, model, stage):
        save = torch.save

        def half_save(state, file, **options):
            save(state, file, **options)
            if isinstance(state, dict) and state.get("step") == self.step and first_time(model, "save"):
                file.truncate(file.tell() // 2)
                os.kill(os.getpid(), signal.SIGKILL)

        torch.save = half_save


class KillInRollback(StepCallback):
    """Dies with a rollback half carried out: its snapshots have moved, its checkpoints remain."""

    def on_start(self, model):
        unlink = Path.unlink

        def dying(path, **options):
            unsettled = not model.job.run.read("rollbacks").get("settled", True)
            if unsettled and path.suffix == ".pt" and first_time(model, "rollback"):
                os.kill(os.getpid(), signal.SIGKILL)
            unlink(path, **options)

        Path.unlink = dying


class NaNGradient(StepCallback):
    """On one rank, for batches `first` to `last` of the data order, counted from 1."""

    def __init__(self, first, last, rank=0):
        self.batches, self.rank = range(first - 1, last), rank

    def on_start(self, model):
        def spoil(_, inputs, loss):
            bad = model.rollbacks.batch_number(model.step + 1) in self.batches and model.global_rank == self.rank
            return loss * torch.nan if bad and torch.is_grad_enabled() else loss

        model.decoder.loss.register_forward_hook(spoil)


class Poisoned(PackedDataModule):
    """Batches `first` to `last` of the data order, counted from 1, have random targets."""

    def __init__(self, first, last):
        super().__init__()
        self.batches = range(first - 1, last)

    def training_batch(self, step):
        batch, number = super().training_batch(step), self.model.rollbacks.batch_number(step)
        if number in self.batches:
            noise = torch.Generator().manual_seed(number)
            random = torch.randint(self.model.job.shards.vocab_size, batch.targets.shape, generator=noise)
            return batch._replace(targets=torch.where(batch.targets < 0, batch.targets, random))
        return batch


class Unshifted(PackedDataModule):
    def training_batch(self, step):
        batch = super().training_batch(step)
        return batch._replace(targets=batch.inputs)
