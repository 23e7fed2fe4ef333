"""What a run will take, by arithmetic alone. Needs no data, no GPU and no torch."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vintagelm.analysis.devices import GPUS
from vintagelm.analysis.scaling_runs import Trial, varying
from vintagelm.analysis.tables import text_table
from vintagelm.errors import UserError, require
from vintagelm.model import memory
from vintagelm.model.config import ModelConfig
from vintagelm.tokens.shards import Shards, token_type
from vintagelm.training.config import Config
from vintagelm.training.job import disk_bytes, embedding_rows, run_steps
from vintagelm.training.run import Run

ARCHIVE_TOKENS = 7_490_936_832  # what the published run had from the five archives
ARCHIVE_BYTES = {"gutenberg": 11e9, "blbooks": 10.3e9, "pleias": 1e9, "oldbailey": 1.2e9, "ncse": 1e9}
BYTES_PER_TOKEN = {256: 1.0, 384: 1.8, 1024: 2.6, 4096: 3.5, 32_000: 4.3}  # of English prose, by vocabulary
PARQUET_SHARE = 0.42  # of the text's size
TOKENIZER_BYTES = 36  # for each token of the vocabulary


@dataclass(frozen=True)
class Machine:
    gpu: str = "5090"
    count: int = 1
    price: float | None = None  # of one GPU for an hour
    utilisation: float = 0.45
    tokens_per_second: float | None = None  # measured, on all the GPUs together

    def speed(self, flops_per_token: float) -> float:
        return self.tokens_per_second or self.count * GPUS[self.gpu].tflops * 1e12 * self.utilisation / flops_per_token


@dataclass(frozen=True)
class Text:
    """The training text, as far as it is known."""

    tokens: float = math.inf
    basis: str = ""
    vocab_size: int | None = None
    disk_bytes: float = math.inf  # of all of it, however much is trained on


def bytes_per_token(config: Config) -> float:
    if config.tokenizer.kind == "char":
        return 1.0
    sizes, values = zip(*BYTES_PER_TOKEN.items(), strict=True)
    return float(np.interp(np.log(config.tokenizer.vocab_size), np.log(sizes), values))


def text_at_hand(config: Config, given: float | None) -> Text:
    prepared = Path(config.data.prepared).expanduser() if config.data.prepared else None
    if prepared and (prepared.exists() or not given):
        text = _prepared_text(prepared, config.data.weights)
        text = replace(text, tokens=given, basis="as given") if given else text
    else:
        text = Text(given, "as given") if given else _estimated_text(config)
        in_shards = np.dtype(token_type(config.tokenizer.vocab_size)).itemsize
        in_corpus = 0 if prepared else PARQUET_SHARE * bytes_per_token(config)
        text = replace(text, disk_bytes=text.tokens / (1 - config.data.validation_share) * (in_shards + in_corpus))
    limit = config.train.unique_tokens
    return replace(text, tokens=limit, basis="by train.unique_tokens") if limit and limit < text.tokens else text


def _prepared_text(folder: Path, weights: dict[str, float]) -> Text:
    shards = Shards(folder)
    tokens = sum(len(stream) * weights.get(stream.source, 1) for stream in shards.streams("train"))
    disk = sum(path.stat().st_size for path in folder.iterdir())
    return Text(tokens, "counted in data.prepared", shards.vocab_size, disk)


def _estimated_text(config: Config) -> Text:
    data, share = config.data, (1 - config.data.validation_share) / bytes_per_token(config)
    if data.weights:
        return Text()
    if set(data.chosen) == set(ARCHIVE_BYTES):
        return Text(ARCHIVE_TOKENS, "as the published run had from the five archives")
    if data.chosen == ["pydoc"]:
        from pydoc_data.topics import topics

        return Text(share * sum(map(len, topics.values())), "estimated from the text's size")
    if data.chosen == ["own"] and (path := Path(str(data.path)).expanduser()).exists():
        files = [path] if path.is_file() else [each for each in path.rglob("[!.]*") if each.is_file()]
        if files and all(each.suffix.lower() in (".txt", ".md") for each in files):
            size = sum(each.stat().st_size for each in files)
            return Text(share * size, "estimated from the files' size, before any cleaning") if size else Text()
    return Text()


@dataclass(frozen=True)
class Plan:
    config: Config
    text: Text
    machine: Machine

    def __post_init__(self) -> None:
        require(
            not self.config.init_from, "init_from brings its own shape. Leave it out, and give that shape as model."
        )
        require(
            self.text.tokens < math.inf or not self.config.train.epochs,
            "The length is in epochs, and the size of this text is unknown. Give --unique-tokens, or train.tokens.",
        )

    @property
    def model(self) -> ModelConfig:
        tokenizer, asked = self.config.tokenizer, self.config.model.vocab_size
        tokens = self.text.vocab_size or (100 if tokenizer.kind == "char" else tokenizer.vocab_size)
        return replace(self.config.model, vocab_size=embedding_rows(asked, tokens))

    @property
    def steps(self) -> int:
        return run_steps(self.config.train, self.model.parameters, self.text.tokens / self.config.train.step_tokens)

    @property
    def tokens(self) -> int:
        return self.steps * self.config.train.step_tokens

    @property
    def flops(self) -> float:
        return 6.0 * self.model.parameters * self.tokens

    @property
    def speed(self) -> float:
        return self.machine.speed(self.model.flops_per_token(self.config.train.context))

    @property
    def hours(self) -> float:
        return self.tokens / self.speed / 3600

    def memory(self, device: str = "cuda") -> tuple[float, memory.Passes]:
        """The peak bytes of tensors on each device, and how training will split a step there."""
        config, count = self.config, self.machine.count
        item_bytes = 4 if config.precision == "fp32" else 2
        state = memory.state_bytes(self.model, count if config.trainer.strategy == "fsdp2" else 1)
        budget = memory.USABLE_SHARE * GPUS[self.machine.gpu].gigabytes * 2**30 - state
        rows, context = math.ceil(config.train.batch_size / count), config.train.context
        passes = memory.plan_passes(
            self.model, context, rows, config.train.micro_batch_size, budget, item_bytes, device
        )
        used = memory.pass_bytes(self.model, passes.rows * context, passes.recomputed_blocks, item_bytes, device)
        return state + used, passes

    def disk(self) -> dict[str, float]:
        parts: dict[str, float] = {}
        downloads = sum(ARCHIVE_BYTES.get(name, 0) for name in self.config.data.chosen)
        if downloads and not self.config.data.prepared:
            parts["downloads"] = downloads
        if self.text.disk_bytes < math.inf:
            parts["data"] = self.text.disk_bytes
        return parts | disk_bytes(self.config, self.model, self.steps, TOKENIZER_BYTES * self.model.vocab_size)

    def lines(self) -> dict[str, str]:
        model, train, machine, disk = self.model, self.config.train, self.machine, self.disk()
        lines = arithmetic(model.parameters, self.tokens, self.text, machine, model.flops_per_token(train.context))
        lines["parameters"] += f" ({model.layers} layers of width {model.width}, vocabulary {model.vocab_size:,})"
        lines["steps"] = f"{self.steps:,} of {train.batch_size} x {train.context} tokens"
        try:
            used, passes = self.memory()
            lines["memory"] = (
                f"about {size(used)} a GPU, in {passes.count} x {passes.rows} sequences a step, "
                f"with {passes.recomputed_blocks} blocks recomputed"
            )
        except UserError as error:
            lines["memory"] = str(error)
        parts = ", ".join(f"{name} {size(value)}" for name, value in disk.items())
        lines["disk"] = f"{size(sum(disk.values()))}: {parts}{'' if 'data' in disk else ', and the data'}"
        return lines


def arithmetic(parameters: float, tokens: float, text: Text, machine: Machine, per_token: float) -> dict[str, str]:
    """What follows from a size and a length alone."""
    speed = machine.speed(per_token)
    hours = tokens / speed / 3600
    lines = {"parameters": f"{parameters:,.0f}", "tokens": f"{tokens:,.0f}, or {tokens / parameters:,.1f} a parameter"}
    if text.tokens < math.inf:
        lines["epochs"] = f"{tokens / text.tokens:,.2f} of {text.tokens:,.0f} tokens, {text.basis}"
    lines["FLOPs"] = f"{6 * parameters * tokens:.3g} by 6ND"
    if per_token != 6 * parameters:
        lines["FLOPs"] += f"; {per_token * tokens:.3g} counting attention and matrix products only"
    lines["time"] = f"{duration(hours)} on {machine.count} x {machine.gpu}, at {speed:,.0f} tokens/s"
    lines["cost"] = f"{hours * machine.count * machine.price:,.2f}" if machine.price else "give --price, a GPU-hour's"
    return lines


def sweep_table(plans: list[Plan]) -> str:
    trials = [Trial(Run(plan.config.run_path), plan.config) for plan in plans]
    keys = [key for key in varying(trials) if not key.startswith("model.")]
    rows = [
        {key: trial.settings.get(key) for key in keys}
        | {"parameters": plan.model.parameters, "tokens": plan.tokens, "flops": plan.flops, "hours": plan.hours}
        for plan, trial in zip(plans, trials, strict=True)
    ]
    machine, hours = plans[0].machine, sum(plan.hours for plan in plans)
    disks = [plan.disk() for plan in plans]
    disk = sum(disks[0].values()) + sum(each["checkpoints"] + each["snapshots"] for each in disks[1:])
    cost = f", at a cost of {hours * machine.count * machine.price:,.2f}" if machine.price else ""
    return (
        f"{text_table(rows)}\n\nIn all, before what branching saves: {sum(plan.flops for plan in plans):.3g} FLOPs, "
        f"{size(disk)} of disk, {duration(hours)} on {machine.count} x {machine.gpu}{cost}."
    )


def assumptions(machine: Machine) -> str:
    speed = (
        f"{machine.utilisation:.0%} of the rated {GPUS[machine.gpu].tflops:g} bf16 TFLOPS on each GPU. Models under "
        "100M parameters reach far less; --tokens-per-second takes a measured speed"
    )
    return (
        f"Assumed: {'the speed given' if machine.tokens_per_second else speed}. "
        "Preparing data, compiling, validating and recomputed blocks add time."
    )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def duration(hours: float) -> str:
    if hours < 1 / 60:
        return f"{hours * 3600:.2g} seconds"
    return f"{hours * 60:.1f} minutes" if hours < 1 else f"{hours:,.1f} hours"
