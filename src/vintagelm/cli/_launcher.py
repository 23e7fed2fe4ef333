"""Hydra's launchers, such as submitit's, held back until every job has been checked and the finished ones left out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, read_write

from vintagelm.errors import UserError
from vintagelm.training.sweep_jobs import Chain, run_chains

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launcher:
    context: Any
    config: DictConfig

    def __call__(self, chains: list[Chain], folder: Path) -> dict[Path, int]:
        """One of the launcher's jobs for each chain."""
        with read_write(self.config):
            self.config.hydra.sweep.dir = str(folder)
        log.info("Submitting %d jobs, and waiting for them. Their logs are under %s.", len(chains), folder)
        launcher = Plugins.instance().instantiate_launcher(self.context, partial(_run_chain, chains), self.config)
        # The chains carry their own settings. An experiment may have chosen the launcher, so it is composed again.
        overrides = [each.split(",")[0] for each in self.config.hydra.overrides.task if each.startswith("experiment=")]
        try:
            results = launcher.launch([overrides] * len(chains), 0)
            return {path: status for result in results for path, status in result.return_value.items()}
        except RuntimeError as error:  # submitit's, for a missing scheduler or a job that was killed
            raise UserError(
                f"The launcher failed: {error}\nOnce its jobs end, the same command does the rest."
            ) from error


def _run_chain(chains: list[Chain], _: DictConfig) -> dict[Path, int]:
    return run_chains([chains[HydraConfig.get().job.num]], [{}])


@contextmanager
def deferred_launcher() -> Iterator[list[Launcher]]:
    """In the block, Hydra's basic launcher stands in. The list will hold the chosen one, if that is another."""
    from hydra._internal.core_plugins.basic_launcher import BasicLauncher

    chosen: list[Launcher] = []

    def stand_in(_: Plugins, hydra_context: Any, task_function: Any, config: DictConfig) -> BasicLauncher:
        if not config.hydra.launcher._target_.endswith(".BasicLauncher"):
            chosen.append(Launcher(hydra_context, config))
        basic = BasicLauncher()
        basic.setup(hydra_context=hydra_context, task_function=task_function, config=config)
        return basic

    # The sweeper would compose each job once more, to find errors before any starts. Here none has started.
    with (
        mock.patch.object(Plugins, "instantiate_launcher", stand_in),
        mock.patch.object(Sweeper, "validate_batch_is_legal"),
    ):
        yield chosen
