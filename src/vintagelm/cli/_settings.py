"""From Hydra's command line to checked settings. A DictConfig goes no further than this file."""

import difflib
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from vintagelm.cli import _config_files
from vintagelm.cli._launcher import Launcher, deferred_launcher
from vintagelm.errors import UserError, install_command, require
from vintagelm.files import fingerprint
from vintagelm.training.config import LENGTH_KEYS, PATH_KEYS, Config, flatten, is_free, parse_config

# Values that are taken as typed. Hydra's grammar would split them at a comma, or read a list or a number.
VERBATIM_KEYS = (
    *PATH_KEYS,
    "run_dir",
    "data_dir",
    "data.raw",
    "data.prepared",
    "data.lexicon.words",
    "init_from",
    "branch_from",
    "sample_prompt",
    "callbacks.upload.to",
)
LONGEST_NAME = 120

OmegaConf.register_new_resolver("times", lambda factor, value: factor * value, replace=True)
_config_files.register()


@dataclass(frozen=True)
class Request:
    """One job of the command line. With -m there are several."""

    overrides: list[str]
    config: Config
    swept: bool = False
    launcher: Launcher | None = None  # where the command names one of Hydra's


def read_settings(arguments: list[str]) -> list[Request]:
    """Nothing, if Hydra has answered the command itself, as it does for --cfg."""
    jobs: list[tuple[list[str], DictConfig, bool]] = []

    @hydra.main(config_path="pkg://vintagelm.conf", config_name="train", version_base="1.3")
    def collect(composed: DictConfig) -> None:
        state = HydraConfig.get()
        jobs.append((list(state.overrides.task), composed, state.mode == RunMode.MULTIRUN))

    # Hydra reads sys.argv, would print its errors itself, and leaves a file in the sweep's directory.
    ordered = sorted(arguments, key=lambda each: each not in ("-m", "--multirun"))  # or it would split the overrides
    argv = [sys.argv[0], *map(_quoted, ordered)]
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch.object(sys, "argv", argv),
            mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1", TMPDIR=scratch),
            deferred_launcher() as launchers,
        ):
            collect()
        return [Request(given, _checked(composed, given, swept), swept, *launchers) for given, composed, swept in jobs]
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UserError(_explained(error)) from error
    except ValueError as error:  # Hydra's, for model=5 or logger=true
        if not str(error).startswith("Config group override"):
            raise
        raise UserError("A group such as model or logger takes a name, as in model=5m or logger=wandb.") from error


def _quoted(argument: str) -> str:
    """Quote the verbatim values, and those that Hydra would refuse, as it does a tilde, an accent or `<|end|>`."""
    key, equals, value = argument.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[\w.]+", key):
        return argument
    for_hydra = key.lstrip("+") not in VERBATIM_KEYS or value == "null" or value.startswith(("'", '"', "${"))
    if for_hydra and _parses(argument):
        return argument
    escaped = re.sub(r"(\\*)('|$)", lambda match: 2 * match[1] + (match[2] and "\\'"), value)
    return f"{key}='{escaped}'"


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True


def _checked(composed: DictConfig, overrides: list[str], swept: bool) -> Config:
    values: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    given = {key.lstrip("+"): value.strip("'\"") for key, _, value in (each.partition("=") for each in overrides)}
    if lengths := {key for key in LENGTH_KEYS if given.get(f"train.{key}", "null") != "null"}:
        values["train"] |= dict.fromkeys(set(LENGTH_KEYS) - lengths)
    if swept:
        values["sweep"]["member"] = True
        # Named by this job's overrides alone, so that it is found again when the sweep grows.
        shared = {key: value for key, value in given.items() if key in ("experiment", "data.path")}
        own = run_name({key: value for key, value in given.items() if key not in shared}).removeprefix("run_")
        values["run_dir"] = (values["run_dir"] or f"runs/{run_name(shared)}_sweep") + f"/{own}"
    values["run_dir"] = values["run_dir"] or f"runs/{run_name(given)}"
    if values["sample_prompt"] is None:  # left empty in a file
        values["sample_prompt"] = ""
    require(values["data_dir"], "data_dir cannot be empty.")
    return parse_config(values)


def run_name(overrides: dict[str, str]) -> str:
    """The experiment, then each override that changes the result, in alphabetical order."""
    parts = [overrides.get("experiment", "run")]
    for key, value in sorted(overrides.items()):
        if key != "experiment" and not is_free(key):
            if re.fullmatch(r"\d{7,}\.0", value):  # a sweep has spelt 1e12 out
                value = f"{Decimal(value).normalize():e}".replace("+", "")
            parts.append(f"{key}={PurePath(value).name if key in VERBATIM_KEYS else value}")
    name = re.sub(r"[^\w.=+-]", "-", "_".join(parts))
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 13]}_{fingerprint(parts)}"


def _explained(error: Exception) -> str:
    message = str(error).strip()
    if "hydra/launcher/submitit" in message:
        return f"The launchers submitit_slurm and submitit_local come with: {install_command('cluster')}"
    if bare := re.match(r"Error parsing override '([^=]*)'\s+missing EQUAL", message):
        return f"{bare[1]} is not of the form KEY=VALUE, as experiment=quickstart is. Quote a value that has spaces."
    if isinstance(error, MissingConfigException) and error.options:
        own = "A file of your own must end in .yaml, in a --config-dir."
        return f"There is no {error.missing_cfg_file}. Choose from: {', '.join(error.options)}. {own}"
    if not (unknown := re.match(r"Could not override '([^']+)'", message)):
        return "The settings could not be read: " + " ".join(message.partition("\nSee http")[0].split("\n")[:4])
    with hydra.initialize_config_module("vintagelm.conf", version_base="1.3"):
        everything: Any = OmegaConf.to_container(hydra.compose("train", ["data=vintage", "logger=wandb"]))
    close = difflib.get_close_matches(unknown[1], [*flatten(everything), *everything, "experiment"], n=1, cutoff=0.7)
    if close == [unknown[1]] or unknown[1].startswith("data.weights."):
        return f"This configuration has no {unknown[1]} yet. Add it with a plus: +{unknown[1]}=..."
    hint = f"Did you mean {close[0]}?" if close else "`vintagelm train --cfg job` lists them all."
    return f"There is no setting {unknown[1]}. {hint}"
