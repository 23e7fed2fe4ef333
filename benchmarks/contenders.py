"""Runs one trainer in a process of its own, on the shape, batch and data that vintagelm's overrides describe.

The other benchmarks call `measure` and `measure_in_turns`.
The peers are in the `bench` extra; see docs/speed.md for litgpt.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from vintagelm.cli._settings import read_settings
from vintagelm.inference.stock import to_stock_config
from vintagelm.model import memory
from vintagelm.model.decoder import Decoder
from vintagelm.prepare import prepare
from vintagelm.tokens.order import validation_windows
from vintagelm.training import hardware
from vintagelm.training.fast_path import candidates, plan_passes
from vintagelm.training.job import Job
from vintagelm.training.optimizer import MuonAdamW
from vintagelm.training.probe import Probe
from vintagelm.training.replay import Replayed

WITH_ALLOCATOR = "+allocator"  # after a peer's name: with vintagelm's malloc settings


@dataclass(frozen=True)
class Measurement:
    step_ends: list[float]  # seconds from the start of training, set-up and compiling included, waits for a turn not
    peak_bytes: int
    val_loss: float | None


def measure(name: str, overrides: list[str]) -> Measurement:
    """A whole run, which pays for its own compiling."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"TORCHINDUCTOR_CACHE_DIR": folder, "TMPDIR": folder}  # the second is for the compiled headers
        return _result(_start(name, Path(folder), "whole", overrides, env=os.environ | caches), Path(folder))


def measure_in_turns(names: list[str], overrides: list[str]) -> dict[str, Measurement]:
    """A step of each in turn while the rest are frozen, so that a slow second hits all. Those that fail are named."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        running, results = dict.fromkeys(names), {}
        while running:
            for name, process in list(running.items()):
                folder = Path(scratch, name)
                if process:
                    os.kill(process.pid, signal.SIGCONT)  # send_signal would reap one that was killed while frozen
                else:
                    # In the shell's own group, a stopped process would be hung up when that shell ends.
                    running[name] = process = _start(name, folder, "turns", overrides, start_new_session=True)
                    processes.enter_context(process)
                    processes.callback(process.kill)
                if os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code != os.CLD_STOPPED:
                    try:
                        results[name] = _result(running.pop(name), folder)
                    except RuntimeError as error:
                        print(f"{name} failed: {error}")
        return results


def _start(name: str, folder: Path, mode: str, overrides: list[str], **options: Any) -> subprocess.Popen:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, __file__, name, str(folder), mode, *overrides, f"run_dir={folder}/run"]
    with (folder / "errors.txt").open("w") as errors:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, **options)


def _result(process: subprocess.Popen, folder: Path) -> Measurement:
    status, said = process.wait(), (folder / "errors.txt").read_text().strip()
    if status:
        raise RuntimeError(said.rpartition("\n")[2] or f"exit status {status}")
    for line in said.splitlines():
        if line.startswith("Training without"):  # a part that failed its probe, which the figures then lack
            print(f"{folder.name}: {line}")
    return Measurement(**json.loads((folder / "result.json").read_text()))


def job_for(overrides: list[str]) -> Job:
    config = read_settings(overrides)[0].config
    return Job(config, prepare(config.data, config.tokenizer, config.data_path))


class Windows(torch.utils.data.Dataset):
    """The run's own sequences of context + 1 tokens, in the run's own order."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __len__(self) -> int:
        return self.job.steps * self.job.config.train.batch_size

    def __getitem__(self, position: int) -> torch.Tensor:
        stream, start = self.job.order.window(position)
        return torch.from_numpy(stream.read(start, self.job.order.context + 1))


def uses_bf16(job: Job) -> bool:
    return hardware.compute_dtype(job.config.precision, hardware.best_device()) == torch.bfloat16


def micro_batch(job: Job, recomputing: bool = False) -> int:
    """A size that divides the batch and fits. A peer holds all logits, at about 14 bytes each."""
    train, device = job.config.train, hardware.best_device()
    if isinstance(train.micro_batch_size, int):
        return train.micro_batch_size
    budget = memory.USABLE_SHARE * hardware.memory_bytes(device, 1) - memory.state_bytes(job.model)
    layers = 2 if recomputing else job.model.layers
    per_token = 1.2 * layers * memory.block_bytes(job.model, 2 if uses_bf16(job) else 4) + 14 * job.model.vocab_size
    tokens = min(budget / per_token, memory.PASS_TOKENS[device.type])
    return max(size for size in range(1, max(1, int(tokens / train.context)) + 1) if train.batch_size % size == 0)


def vintagelm(job: Job, overrides: list[str], *, setting: str = "", name: str = "", value: Any = None) -> float:
    """The real command. To show what a part is worth, with one more setting or with one name given another value."""
    from vintagelm.cli.train import main

    with patch(f"vintagelm.{name}", value) if name else nullcontext():
        if status := main([*overrides, *setting.split()]):
            sys.exit(status)
    return job.run.summary()["val_loss"]


def bare_loop(job: Job, _: list[str]) -> None:
    """vintagelm's model, fast path and optimizer with no Trainer, callbacks, logging or loading."""
    hardware.keep_freed_memory()
    config, device = job.config, hardware.best_device()
    dtype = hardware.compute_dtype(config.precision, device)
    passes = plan_passes(job, dtype, device)
    path = Probe(job, passes.rows, dtype, device).verify(candidates(job, passes, dtype, device))
    decoder = Decoder(job.model, dtype).initialise(0).to(device)
    decoder.recomputed_blocks = passes.recomputed_blocks
    path.apply(decoder)
    optimizer, windows = path.optimizer(decoder, config.optim), Windows(job)

    def gradients(batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        for rows in batch.split(passes.rows):
            (decoder(rows[:, :-1], rows[:, 1:].contiguous()) / config.train.step_tokens).backward()
        torch.nn.utils.clip_grad_norm_(decoder.parameters(), 1.0)

    backward = Replayed(gradients) if path.replayed else gradients
    batches = torch.stack([windows[index] for index in range(len(windows))]).to(device)
    with path.kernels():
        for batch in batches.split(config.train.batch_size):
            backward(batch)
            optimizer.step()


def trainer(
    job: Job, _: list[str], *, checkpointing: bool, compiled: bool, always_bf16: bool = False, attention: str = "sdpa"
) -> float:
    """The Hugging Face Trainer on a stock Llama: SDPA, fused AdamW, cosine decay. The rate is optim.lr."""
    from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

    torch.manual_seed(job.config.seed)
    stock = to_stock_config(replace(job.model, qk_norm=False), job.shards.codec.end_id) | {"use_cache": False}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**stock), attn_implementation=attention)
    size, optim = micro_batch(job, checkpointing), job.config.optim
    arguments = TrainingArguments(
        output_dir=job.config.run_dir,
        max_steps=job.steps,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=job.config.train.batch_size // size,
        learning_rate=optim.lr if optim.kind == "adamw" else 3e-4,
        lr_scheduler_type="cosine_with_min_lr",
        lr_scheduler_kwargs={"min_lr_rate": 0.1},
        warmup_steps=optim.warmup_steps,
        weight_decay=0.1,
        adam_beta2=0.95,
        bf16=always_bf16 or uses_bf16(job),
        use_cpu=hardware.best_device().type == "cpu",
        gradient_checkpointing=checkpointing,
        torch_compile=compiled,
        train_sampling_strategy="sequential",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )

    def collate(rows: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        return dict.fromkeys(["input_ids", "labels"], torch.stack(rows)[:, :-1].contiguous())

    Trainer(model, arguments, data_collator=collate, train_dataset=Windows(job)).train()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        return validation_loss(job, model)


def validation_loss(job: Job, model: Any) -> float:
    """On exactly the targets that vintagelm validates on."""
    context, nats, count = job.order.context, 0.0, 0
    for stream, start in validation_windows(job.shards.streams("validation"), context, job.config.validation.tokens):
        tokens = torch.from_numpy(stream.read(start, min(context + 1, len(stream) - start))).to(model.device)
        logits = model(tokens[None, :-1]).logits[0].float()
        nats += torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="sum").item()
        count += len(tokens) - 1
    return nats / count


def litgpt(job: Job, _: list[str]) -> None:
    """`litgpt pretrain`, which always compiles."""
    from litgpt import Config, pretrain
    from litgpt.args import EvalArgs, TrainArgs
    from litgpt.data import DataModule

    model, train, size = job.model, job.config.train, micro_batch(job)

    class Data(DataModule):
        def train_dataloader(self) -> Any:
            return torch.utils.data.DataLoader(Windows(job), batch_size=size)

        val_dataloader = train_dataloader

    shape = Config(
        block_size=train.context,
        padded_vocab_size=model.vocab_size,
        vocab_size=model.vocab_size,
        n_layer=model.layers,
        n_embd=model.width,
        n_head=model.heads,
        n_query_groups=model.key_heads,
        intermediate_size=model.mlp_width,
        rotary_percentage=1.0,
        parallel_residual=False,
        bias=False,
        norm_class_name="RMSNorm",
        mlp_class_name="LLaMAMLP",
    )
    pretrain.save_checkpoint = lambda *_: None  # it would parse this script's command line as its own
    pretrain.setup(
        "llama",
        model_config=shape,
        out_dir=job.run.path,
        precision="bf16-mixed" if uses_bf16(job) else "32-true",
        data=Data(),
        train=TrainArgs(
            global_batch_size=train.batch_size,
            micro_batch_size=size,
            max_tokens=job.steps * train.step_tokens,
            max_norm=1.0,
            tie_embeddings=model.tied,
            log_interval=10,
        ),
        eval=EvalArgs(max_iters=1, final_validation=False),
        devices=1,
        logger_name="csv",
    )


CONTENDERS = {
    "vintagelm": vintagelm,
    "bare-loop": bare_loop,
    "reference": partial(trainer, checkpointing=True, compiled=False),
    # Differs only where bf16 is emulated. There, every other contender gets fp32, which is faster.
    "reference-bf16": partial(trainer, checkpointing=True, compiled=False, always_bf16=True),
    "trainer": partial(trainer, checkpointing=False, compiled=False),
    "trainer-compiled": partial(trainer, checkpointing=False, compiled=True),
    "trainer-eager-attention": partial(trainer, checkpointing=False, compiled=False, attention="eager"),
    "litgpt": litgpt,
    "without-fp8": partial(vintagelm, setting="precision=bf16"),
    "without-int8": partial(vintagelm, setting="precision=fp32"),
    "without-quick-muon": partial(
        vintagelm, name="training.fast_path.FastPath.optimizer", value=lambda _, *given: MuonAdamW(*given)
    ),
    "without-compiling": partial(vintagelm, setting="compile=false"),
    "without-muon": partial(vintagelm, setting="optim=adamw"),
    "without-attention-choice": partial(
        vintagelm, name="training.probe.Probe._fastest_attention", value=lambda _: None
    ),
    "without-allocator": partial(vintagelm, name="training.hardware.keep_freed_memory", value=lambda: None),
    "without-graphs": partial(vintagelm, name="training.fast_path.REPLAYED_STEP_FLOPS", value=0),
    "without-bands": partial(vintagelm, name="model.attention.BANDED_CONTEXT", value={}),
}


def main(name: str, folder: str, mode: str, *overrides: str) -> None:
    job, on_gpu = job_for(list(overrides)), torch.cuda.is_available()
    if name.endswith(WITH_ALLOCATOR):
        hardware.keep_freed_memory()
    started, ends = time.perf_counter(), []

    def report(loss: float | None) -> None:
        peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF)[2]
        Path(folder, "result.json").write_text(json.dumps(asdict(Measurement(ends, peak, loss))))

    def clock(optimizer: Any, *_: Any) -> None:
        """One clock for all. A wrapper's step comes here after that of the optimizer inside it."""
        nonlocal started
        if hasattr(optimizer, "optimizer"):
            return
        if on_gpu:
            torch.cuda.synchronize()
        ends.append(time.perf_counter() - started)
        if mode == "turns":
            if len(ends) == job.steps:  # before anything is validated or saved
                report(None)
                sys.exit()
            signal.raise_signal(signal.SIGSTOP)
            started = time.perf_counter() - ends[-1]

    register_optimizer_step_post_hook(clock)
    loss = CONTENDERS[name.removesuffix(WITH_ALLOCATOR)](job, list(overrides))
    assert len(ends) == job.steps, f"the clock saw {len(ends)} steps of {job.steps}"
    report(loss)


if __name__ == "__main__":
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    main(*sys.argv[1:])
