"""A run's settings, typed and checked once. The defaults are in conf/. Needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from vintagelm.errors import UserError, require, require_positive
from vintagelm.model.config import ModelConfig
from vintagelm.prepare import DataConfig
from vintagelm.tokens.tokenizer import TokenizerConfig

LENGTH_KEYS = ("steps", "tokens", "epochs", "flops")

# Settings that leave the curve and the weights as they are, up to rounding: they may change on a resume.
FREE_KEYS = [
    "run_dir",
    "data_dir",
    "branch_from",
    "sweep",
    "compile",
    "trainer",
    "checkpoint",
    "snapshots",
    "recovery",
    "callbacks",
    "logger",
    "datamodule",
    "sample_prompt",
    "validation.every",
    "train.micro_batch_size",
    "train.max_hours",
    "data.raw",
    "data.prepared",
    "data.downloads",
    "data.workers",
    "data.nodes",
    "data.slurm",
]
# These may move, since a resume compares what they hold.
PATH_KEYS = ("data.path", "tokenizer.path")


def is_free(key: str) -> bool:
    return any(key == free or key.startswith(f"{free}.") for free in FREE_KEYS)


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    steps: int | None
    tokens: int | None
    epochs: float | None
    flops: float | None = None
    unique_tokens: int | None = None
    unique_from: Literal["start", "everywhere"] = "start"
    context: int
    batch_size: int
    micro_batch_size: int | Literal["auto"]
    max_hours: float | None

    def __post_init__(self) -> None:
        require_positive(self, "train", *LENGTH_KEYS, "unique_tokens", "context", "batch_size", "max_hours")
        if self.micro_batch_size != "auto":
            require_positive(self, "train", "micro_batch_size")
        lengths = [key for key in LENGTH_KEYS if getattr(self, key) is not None]
        require(len(lengths) == 1, "Give the run's length by exactly one of train.steps, .tokens, .epochs and .flops.")

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.context


@dataclass(frozen=True, kw_only=True)
class OptimConfig:
    kind: Literal["muon", "adamw"]
    lr: float
    weight_decay: float
    betas: tuple[float, float]
    clip: float | None
    schedule: Literal["wsd", "cosine"]
    warmup_steps: int
    final_lr_ratio: float
    decay_share: float = 0.5
    momentum: float = 0.95
    embedding_lr_ratio: float = 1.0
    vector_lr_ratio: float = 1.0
    centre_embedding: bool | None = None  # None is off; under Muon, it marks a run from before the setting existed

    def __post_init__(self) -> None:
        require_positive(self, "optim", "lr", "clip", "embedding_lr_ratio", "vector_lr_ratio")
        for key in ("weight_decay", "warmup_steps"):
            require(getattr(self, key) >= 0, f"optim.{key} cannot be negative.")
        for key in ("final_lr_ratio", "decay_share"):
            require(0 <= getattr(self, key) <= 1, f"optim.{key} must be between 0 and 1.")
        for value in (*self.betas, self.momentum):
            require(0 <= value < 1, f"optim.betas and optim.momentum must be at least 0 and below 1, not {value}.")


@dataclass(frozen=True, kw_only=True)
class TrainerConfig:
    accelerator: Literal["auto", "cpu", "cuda", "mps"]
    devices: int | Literal["auto"]
    num_nodes: int
    strategy: Literal["ddp", "fsdp2"]
    timeout_minutes: float

    def __post_init__(self) -> None:
        require_positive(self, "trainer", "num_nodes", "timeout_minutes", *["devices"] * (self.devices != "auto"))


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig:
    every: int | None
    minutes: float | None
    keep: int

    def __post_init__(self) -> None:
        require_positive(self, "checkpoint", "every", "minutes")
        require(self.keep >= 2, "checkpoint.keep must be at least 2, so that a damaged checkpoint has a fallback.")


@dataclass(frozen=True, kw_only=True)
class SnapshotConfig:
    every: int | None
    early: bool

    def __post_init__(self) -> None:
        require_positive(self, "snapshots", "every")

    def steps(self, last: int) -> set[int]:
        every = self.every or last
        early = [0, *(2**power for power in range(min(every, last).bit_length()))] if self.early else []
        return {*early, *range(every, last, every), last}


@dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    every: int | None
    tokens: int

    def __post_init__(self) -> None:
        require_positive(self, "validation", "every", "tokens")


@dataclass(frozen=True, kw_only=True)
class RecoveryConfig:
    max_rollbacks: int

    def __post_init__(self) -> None:
        require(self.max_rollbacks >= 0, "recovery.max_rollbacks cannot be negative.")


@dataclass(frozen=True, kw_only=True)
class SweepConfig:
    parallel: int | Literal["auto"] = "auto"
    branch: bool = True
    member: bool = False  # set for each job of a sweep

    def __post_init__(self) -> None:
        require_positive(self, "sweep", *["parallel"] * (self.parallel != "auto"))


@dataclass(frozen=True, kw_only=True)
class Config:
    __pydantic_config__ = {"extra": "forbid", "coerce_numbers_to_str": True}  # noqa: RUF012

    run_dir: str
    data_dir: str
    seed: int
    compile: bool | Literal["auto"]
    precision: Literal["auto", "bf16", "fp32"]
    sample_prompt: str
    init_from: str | None = None
    branch_from: str | None = None
    data: DataConfig
    tokenizer: TokenizerConfig
    model: ModelConfig
    train: TrainConfig
    optim: OptimConfig
    trainer: TrainerConfig
    checkpoint: CheckpointConfig
    snapshots: SnapshotConfig
    validation: ValidationConfig
    recovery: RecoveryConfig
    sweep: SweepConfig = SweepConfig()
    # Objects that Hydra builds by `_target_`.
    datamodule: dict[str, Any]
    callbacks: dict[str, dict[str, Any] | None]
    logger: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**32, f"seed must be between 0 and {2**32 - 1}, not {self.seed}.")
        require(
            self.train.context <= self.model.context,
            f"train.context={self.train.context} is longer than model.context={self.model.context}. "
            "Set model.context instead; train.context follows it.",
        )

    @property
    def run_path(self) -> Path:
        return Path(self.run_dir).expanduser()

    @property
    def data_path(self) -> Path:
        return Path(self.data_dir).expanduser()

    def plain(self) -> dict[str, Any]:
        return _ADAPTER.dump_python(self, mode="json")


_ADAPTER = TypeAdapter(Config)


def parse_config(values: Any) -> Config:
    try:
        return _ADAPTER.validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        # A union adds the name of each alternative to the location.
        key = ".".join(str(part) for part in first["loc"] if part not in ("int", "bool") and "[" not in str(part))
        if first["type"] == "unexpected_keyword_argument":
            raise UserError(f"There is no setting {key}. `vintagelm train --cfg job` lists them all.") from error
        if first["type"] == "missing":
            raise UserError(f"{key} is not set. Give it a value.") from error
        reasons = ", or ".join(each["msg"] for each in error.errors() if each["input"] == first["input"])
        raise UserError(f"{key}={first['input']} is not valid: {reasons.replace('Input', 'it')}.") from error


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
