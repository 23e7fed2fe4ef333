"""A folder of runs, or a CSV file, as points to compare."""

import csv
import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from vintagelm.analysis.scaling import Point
from vintagelm.analysis.tables import Table
from vintagelm.errors import UserError, require
from vintagelm.text import read_text
from vintagelm.training.config import Config, flatten, is_free
from vintagelm.training.run import Run

DEEPEST = 3  # folders below the one named
MAX_CSV_MEGABYTES = 1
COLUMNS = {"model size": "parameters", "training flop": "flops", "unique tokens": "unique", "val loss": "loss"}


@dataclass(frozen=True)
class Trial:
    run: Run
    config: Config

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that change the result, by dotted key."""
        return {key: value for key, value in flatten(self.config.plain()).items() if not is_free(key)}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.run.current_summary()

    @property
    def finished(self) -> bool:
        return self.summary["status"] == "finished" and bool(self.summary.get("val_loss"))

    def apart_from(self, *prefixes: str) -> str:
        """The same for trials that differ only in these settings."""
        return repr(sorted(item for item in self.settings.items() if not item[0].startswith(prefixes)))

    def point(self, metric: str) -> Point:
        parameters, tokens, epochs = (self.summary[key] for key in ("parameters", "tokens", "epochs"))
        return Point(parameters, tokens, self.summary[metric], round(tokens / epochs))


def read_trials(folder: Path) -> list[Trial]:
    require(folder.is_dir(), f"There is no folder {folder}.")
    runs: list[Run] = []
    level = [folder]
    for _ in range(DEEPEST + 1):
        found = {path for path in level if (path / "config.yaml").is_file() and (path / "data.json").is_file()}
        runs += map(Run, sorted(found))
        level = [child for path in level if path not in found for child in path.glob("[!.]*/")]
    require(runs, f"{folder} holds no run, down to {DEEPEST} folders deep. Name a run, or a folder of runs.")
    return [Trial(run, run.config()) for run in runs]


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def common_metric(trials: list[Trial]) -> str:
    """Loss per token can be compared only under one tokenizer, bits per byte only on one corpus."""
    data = [trial.run.read("data") for trial in trials]
    if len({each["digest"] for each in data}) <= 1:
        return "val_loss"
    corpora = {Path(each["path"]).parent.name for each in data}
    require(
        len(corpora) == 1 and corpora.pop().startswith("corpus-"),
        "These runs were validated on different texts, so their losses cannot be compared. Give each text a folder.",
    )
    return "val_bpb"


def best_points(trials: list[Trial], metric: str) -> list[Point]:
    """For each size, length and amount of text: the best settings, averaged over their seeds."""
    points = []
    for seeds in grouped(trials, lambda trial: trial.apart_from("seed")):
        points.append(seeds[0].point(metric)._replace(loss=fmean(trial.summary[metric] for trial in seeds)))
    return sorted(min(alike) for alike in grouped(points, lambda point: point._replace(loss=0)))


def varying(trials: list[Trial]) -> list[str]:
    """The settings that differ. Those of the model's shape are left to the parameter count, where that tells all."""
    keys = dict.fromkeys(key for trial in trials for key in trial.settings)
    differing = [key for key in keys if len({repr(trial.settings.get(key)) for trial in trials}) > 1]
    shape = [key for key in differing if key.startswith("model.") or key in ("train.context", "tokenizer.vocab_size")]
    shapes = grouped(trials, lambda trial: repr([trial.settings[key] for key in shape]))
    sizes = {max(trial.summary.get("parameters", 0) for trial in alike) for alike in shapes}
    return [key for key in differing if key not in shape or len(sizes - {0}) < len(shapes)]


def results_table(trials: list[Trial]) -> Table:
    keys = varying(trials)
    measured = ("parameters", "tokens", "flops", "val_loss", "val_bpb", "status")
    return [
        {key: trial.settings.get(key) for key in keys} | {key: trial.summary.get(key) for key in measured}
        for trial in trials
    ]


def labels(trials: list[Trial]) -> list[str]:
    """What tells the runs' folders apart."""
    paths = [trial.run.path.absolute() for trial in trials]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return [str(path.relative_to(root)) for path in paths]


def read_csv(path: Path) -> list[Point]:
    """Columns `parameters`, `loss`, `tokens` or `flops`, and `unique_tokens` if text was repeated."""
    lines = read_text(path, MAX_CSV_MEGABYTES).splitlines()
    try:
        delimiter = max(",;\t", key=next(filter(str.strip, lines), "").count)
        rows = list(enumerate(csv.reader(lines, delimiter=delimiter), 1))
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file: {error}") from error
    (_, header), *body = [(line, row) for line, row in rows if "".join(row).strip()] or [(0, [])]
    names = [COLUMNS.get(name, name) for name in (each.strip().lower().replace("_", " ") for each in header)]
    needed = ["parameters", "tokens" if "tokens" in names else "flops", "loss"]
    needed += ["unique"] if "unique" in names else []
    require(
        all(names.count(name) == 1 for name in needed),
        f"{path} needs one column each of parameters, loss, and tokens or flops. It has: {', '.join(header)[:200]}",
    )
    points = []
    for line, row in body:
        require(len(row) == len(names), f"Line {line} of {path} has {len(row)} cells, not {len(names)}.")
        values = {name: _positive(row[names.index(name)], f"Line {line} of {path}: {name}") for name in needed}
        if "flops" in values:
            values["tokens"] = values.pop("flops") / 6 / values["parameters"]
        points.append(Point(**values))
    return points


def _positive(cell: str, where: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    require(0 < value < 1e40, f"{where} is {cell[:40]!r}. Write a positive number, as in 2.5 or 1e9, with no comma.")
    return value
