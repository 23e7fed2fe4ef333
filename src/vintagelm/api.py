"""The Python interface. Everything else in the package may change between releases."""

from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from vintagelm.errors import UserError, require
from vintagelm.inference.config import Sampling
from vintagelm.inference.sampling import complete
from vintagelm.inference.snapshot import LoadedModel, load_model
from vintagelm.lexicon.prompts import rewrite_prompt
from vintagelm.training.hardware import best_device, compute_dtype
from vintagelm.training.run import Run

__all__ = ["Model", "UserError", "curve", "load"]


@dataclass(frozen=True)
class Model:
    _loaded: LoadedModel

    def sample(self, prompt: str = "", **settings: Any) -> list[str]:
        """Continuations, without the prompt. Settings: tokens, samples, temperature, top_k, top_p, seed."""
        prompt = rewrite_prompt(prompt, self._loaded.codec, self._loaded.folder)
        return complete(self._loaded.decoder, self._loaded.codec, prompt, Sampling(**settings))


def load(run: str | PathLike[str]) -> Model:
    """A run's newest snapshot, one snapshot, or a Hugging Face model; on the GPU if there is one."""
    loaded = load_model(fspath(run), compute_dtype("auto", best_device()))
    loaded.decoder.to(best_device())
    return Model(loaded)


def curve(run: str | PathLike[str]) -> list[dict[str, Any]]:
    """The lines of a run's metrics.jsonl, one for each step so far."""
    stored = Run(Path(run).expanduser())
    require(stored.summary(), f"{run} is not a run directory: it has no summary.json.")
    return stored.metrics()
