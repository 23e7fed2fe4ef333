"""The run directory: where its files lie, and reading and writing them. Needs no torch."""

import json
import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from vintagelm.errors import UserError, require
from vintagelm.files import atomic, check_version, read_json, write_json, write_text
from vintagelm.training.config import PATH_KEYS, Config, flatten, is_free, parse_config

VERSION = 1  # of the directory as a whole, the JSON Lines files included

ROUTINE_EVENTS = ("resume", "stop", "branch", "rounding")  # the others are findings
SNAPSHOT_RECORD = "snapshot.json"
BRANCH = (
    "branch: give a new run_dir=..., with init_from=<this run> to start from its weights, "
    "or branch_from=<this run> to change only its length."
)

Row = dict[str, Any]


def json_lines(rows: Iterable[Row]) -> str:
    """JSON has no NaN or infinity, so they are stored as null."""
    finite = ({k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in r.items()} for r in rows)
    return "".join(json.dumps(row) + "\n" for row in finite)


def complete_lines(path: Path) -> list[bytes]:
    """What follows the last newline is being written, or was cut off by a kill."""
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def read_json_lines(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(complete_lines(path), 1):
        try:
            rows.append(json.loads(line))
        except ValueError as error:
            raise UserError(
                f"Line {number} of {path} is damaged. Restore the file, or delete from there on."
            ) from error
    return rows


def step_name(step: int) -> str:
    return f"step-{step:06d}"


@dataclass(frozen=True)
class Run:
    path: Path

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def events_path(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def lock_path(self) -> Path:
        """Held by the process that trains. `sync` does not copy it."""
        return self.path / ".lock"

    @property
    def initial_path(self) -> Path:
        """The model that `init_from` named."""
        return self.path / "initial"

    @property
    def stable(self) -> "Run":
        """The curve and checkpoints from before the rate began to decay, which a longer run can branch from."""
        return Run(self.path / "stable")

    def checkpoint_path(self, step: int) -> Path:
        return self.path / "checkpoints" / f"{step_name(step)}.pt"

    def snapshot_path(self, step: int) -> Path:
        return self.path / "snapshots" / step_name(step)

    def checkpoints(self) -> dict[int, Path]:
        return self.by_step("checkpoints", r"step-(\d+)\.pt")

    def snapshots(self) -> dict[int, Path]:
        """The whole ones. `sync` copies the record last, so a folder without one is still on its way."""
        folders = self.by_step("snapshots", r"step-(\d+)")
        return {step: folder for step, folder in folders.items() if (folder / SNAPSHOT_RECORD).is_file()}

    def by_step(self, folder: str, pattern: str) -> dict[int, Path]:
        paths = (self.path / folder).glob("step-*")
        return dict(sorted((int(match[1]), path) for path in paths if (match := re.fullmatch(pattern, path.name))))

    def metrics(self) -> list[Row]:
        return read_json_lines(self.metrics_path)

    def steps_taken(self) -> int:
        return len(complete_lines(self.metrics_path))

    def copy_metrics(self, to: "Run", steps: int) -> None:
        """Make this run's first steps the whole curve of `to`, which may be this run."""
        lines = complete_lines(self.metrics_path)
        require(
            len(lines) >= steps,
            f"{self.metrics_path} ends before the checkpoint of step {steps}. Copy the whole run directory again.",
        )
        with atomic(to.metrics_path) as partial:
            partial.write_bytes(b"".join(line + b"\n" for line in lines[:steps]))

    def add_metrics(self, row: Row) -> None:
        with self.metrics_path.open("a", encoding="utf-8") as file:
            file.write(json_lines([row]))

    def events(self) -> list[Row]:
        return read_json_lines(self.events_path)

    def add_event(self, event: Row) -> None:
        """Steps that are replayed after a resume or a rollback do not record their findings twice."""
        events = self.events()
        if event not in events or event["kind"] in ("resume", "stop"):
            write_text(self.events_path, json_lines([*events, event]))

    def read(self, name: str) -> dict[str, Any]:
        """One of the run's JSON files, or nothing if it has not been written yet."""
        path = self.path / f"{name}.json"
        return read_json(path, VERSION) if path.exists() else {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.path / f"{name}.json", content, VERSION)

    def summary(self) -> dict[str, Any]:
        return self.read("summary")

    def current_summary(self) -> dict[str, Any]:
        """Always with a status, which is `interrupted` if the process that wrote `running` has died."""
        summary = {"status": "not started"} | self.summary()
        if summary["status"] == "running" and self.lock_path.exists():
            with suppress(OSError), FileLock(self.lock_path, timeout=0):
                summary = self.summary()  # it may just have ended
                summary["status"] = summary["status"].replace("running", "interrupted")
        return summary

    def config(self) -> Config:
        path = self.path / "config.yaml"
        require(path.is_file(), f"{self.path} is not a run directory: it has no config.yaml.")
        try:
            values = yaml.safe_load(path.read_bytes())
            version = values.pop("version")
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged or was not written by vintagelm. Choose another run_dir.") from error
        check_version(path, version, VERSION)
        return parse_config(values)

    def save_config(self, config: Config) -> None:
        values = {"version": VERSION, **config.plain()}
        write_text(self.path / "config.yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True))

    def changes(self, config: Config, ignoring: Collection[str] = ()) -> list[str]:
        """The settings that would have given other steps than this run's."""
        if not (self.path / "config.yaml").exists():
            return []
        stored = self.config()
        if config.init_from and stored.init_from:  # which has replaced the shape and the tokenizer
            model = replace(stored.model, dropout=config.model.dropout)
            config = replace(config, model=model, tokenizer=stored.tokenizer)
        old, new = flatten(stored.plain()), flatten(config.plain())
        return [
            f"{key} was {old.get(key)} and is now {new.get(key)}"
            for key in sorted(old.keys() | new.keys())
            if old.get(key) != new.get(key) and not is_free(key) and key not in (*PATH_KEYS, *ignoring)
        ]

    def finished_with(self, config: Config) -> bool:
        return self.summary().get("status") == "finished" and not self.changes(config)

    def require_same_result(self, config: Config) -> None:
        changes = self.changes(config)
        require(
            not changes or not self.started(),
            f"{self.path} holds a run with other settings: {'; '.join(changes)}. Put them back to go on, or {BRANCH}",
        )

    def started(self) -> bool:
        return self.metrics_path.exists() or bool(self.snapshots())
