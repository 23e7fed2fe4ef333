"""How to sample. Needs no torch."""

from dataclasses import dataclass

from vintagelm.errors import require


@dataclass(frozen=True, kw_only=True)
class Sampling:
    tokens: int = 200
    samples: int = 1
    temperature: float = 0.8  # 0: always the likeliest token
    top_k: int = 100  # 0: no limit
    top_p: float = 0.9
    seed: int = 0
    banned: tuple[int, ...] = ()  # token ids that are never chosen

    def __post_init__(self) -> None:
        require(self.tokens > 0 and self.samples > 0, "--tokens and --samples must be at least 1.")
        require(self.temperature >= 0 and self.top_k >= 0, "--temperature and --top-k cannot be negative.")
        require(0 < self.top_p <= 1, "--top-p must be above 0 and at most 1.")
        require(0 <= self.seed < 2**63, "--seed must be between 0 and 2^63.")
