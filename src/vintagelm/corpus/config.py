"""The settings of the corpus stage: the `data` node of the configuration."""

from dataclasses import dataclass, field
from typing import Literal

from vintagelm.corpus.sources import OWN, SOURCES
from vintagelm.errors import require

HUB_PREFIX = "hf://"


@dataclass(frozen=True, kw_only=True)
class Download:
    """One published file of a source: fetched from `url`, or else by hand from `page`."""

    file: str
    url: str | None = None
    page: str | None = None
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class CorpusConfig:
    path: str | None = None
    text_field: str = "text"
    subset: str | None = None
    own_year: int | None = None
    raw: str | None = None
    sources: tuple[str, ...] = ()
    downloads: dict[str, tuple[Download, ...]] = field(default_factory=dict)
    commercial: bool = False
    clean: bool = False
    english_only: bool = True
    cutoff: int | None = None
    cutoff_rule: Literal["evidence", "born_before_1875"] = "evidence"
    validation_share: float = 0.01
    workers: int | None = None
    nodes: int = 1
    slurm: dict[str, str | int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        choices = [name for name in SOURCES if name != OWN]
        for name in self.sources:
            require(name in choices, f"data.sources has no source {name!r}. Choose from {', '.join(choices)}.")
        self._require_text()
        require(
            self.cutoff is None or 1500 <= self.cutoff <= 2100,
            f"data.cutoff is the first year excluded, from 1500 to 2100, not {self.cutoff}.",
        )
        require(
            self.clean or self.cutoff is None,
            "data.cutoff needs cleaning, which finds the dates. Use data=books or data.clean=true.",
        )
        require(
            0 < self.validation_share <= 0.25,
            f"data.validation_share must be above 0 and at most 0.25, not {self.validation_share}.",
        )
        require(self.workers is None or self.workers > 0, "data.workers must be at least 1, or null for every core.")
        require(self.nodes > 0, "data.nodes must be at least 1.")

    def _require_text(self) -> None:
        for name in self.sources:
            require(self.raw or not SOURCES[name].files, f"Set data.raw to the download folder, which {name} needs.")
        require(self.path or self.sources, "Set data.path to a file or folder of your text, as in data.path=~/books.")
        require(self.chosen, "data.commercial=true leaves none of data.sources. Add another source.")

    @property
    def chosen(self) -> list[str]:
        """The sources to read, in a fixed order."""
        asked = {*self.sources, *([OWN] if self.path else [])}
        return [
            name for name, source in SOURCES.items() if name in asked and (source.commercial or not self.commercial)
        ]

    @property
    def hub_name(self) -> str | None:
        """The Hugging Face data set that `path` names, if it names one."""
        if self.path and self.path.startswith(HUB_PREFIX):
            return self.path.removeprefix(HUB_PREFIX).removeprefix("datasets/")
        return None
