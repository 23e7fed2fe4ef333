"""Copying runs and prepared data, in an order that leaves a usable copy wherever it is cut off."""

import logging
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from vintagelm.corpus import card
from vintagelm.errors import UserError, require
from vintagelm.places import Place, TransferError
from vintagelm.tokens import shards
from vintagelm.training.recovery import Rollbacks, last_sound_step
from vintagelm.training.run import SNAPSHOT_RECORD, Run, complete_lines
from vintagelm.training.stored import CARRIED_DATA

log = logging.getLogger(__name__)

CONFIG, SUMMARY = "config.yaml", "summary.json"
RECORDS = (SUMMARY, CONFIG, "data.json", "rollbacks.json", "events.jsonl", "metrics.jsonl")  # rewritten as a run goes
# A folder with such a name is complete once it has this file, which is therefore copied last.
SEALS = {
    r"step-\d+|initial|best": SNAPSHOT_RECORD,
    r"tokens-[0-9a-f]{12}": shards.MANIFEST,
    r"corpus-[0-9a-f]{12}": card.MANIFEST,
}
STEPWISE = ("checkpoints", "snapshots", "dynamics")
OTHER_WEIGHTS = ("initial/", "best/", "abandoned/")

Files = dict[str, int]


@dataclass
class Outcome:
    copied: int = 0
    finished: bool = False  # a run has ended, and all of it is there


@dataclass(frozen=True)
class Side:
    """A run at one end: a copy of its records, and its files as they were listed just afterwards."""

    place: Place
    run: Run
    files: Files

    def steps(self, folder: str) -> dict[str, int]:
        pattern = re.compile(rf"{folder}/step-(\d+)(\.pt|\.parquet|/.+)")
        return {name: int(match[1]) for name in self.files if (match := pattern.fullmatch(name))}

    def record(self, name: str) -> bytes | None:
        return (self.run.path / name).read_bytes() if (self.run.path / name).exists() else None

    def curve(self) -> list[bytes]:
        return complete_lines(self.run.metrics_path)


def sync(source: Place, dest: Place, with_data: bool = True, verify: bool = False) -> Outcome:
    """One pass. `verify` compares what is there already by checksum, instead of by size and time."""
    inside = source.remote == dest.remote and PurePosixPath(dest.path).is_relative_to(source.path)
    require(not inside, f"{dest.name} is {source.name}, or inside it. Choose another destination.")
    with _side(source) as ours:
        if not ours.record(CONFIG):
            return _sync_folder(source, ours.files, dest, with_data, verify)
        with _side(dest) as theirs:
            outcome = _sync_run(ours, theirs, with_data, verify)
        source.fetch(["rollbacks.json"], ours.run.path / "now")
        if Rollbacks.of(Run(ours.run.path / "now")) == Rollbacks.of(ours.run):
            return outcome
    again = sync(source, dest, with_data, verify)  # a rollback came in between
    return Outcome(outcome.copied + again.copied, again.finished)


def check(source: Place, dest: Place) -> None:
    """Make sure, by one small file at most, that `dest` can be written and may take this run."""
    with _side(source) as ours, _side(dest) as theirs:
        _superseded(ours, theirs)
        source.copy([CONFIG], dest, "--ignore-times")


def watch(source: Place, dest: Place, seconds: float, with_data: bool = True, verify: bool = False) -> None:
    """Pass after pass, through failures of the connection, until a run has finished and is all there."""
    while True:
        try:
            outcome, verify = sync(source, dest, with_data, verify), False
            if outcome.copied:
                log.info("Files copied to %s: %d.", dest.name, outcome.copied)
            if outcome.finished:
                return
        except TransferError as error:
            log.warning("%s Trying again in %g s.", error, seconds)
        time.sleep(seconds)


@contextmanager
def _side(place: Place) -> Iterator[Side]:
    with tempfile.TemporaryDirectory() as temporary:
        run = Run(Path(temporary, "run"))
        place.fetch(RECORDS, run.path)
        for path in run.path.glob("*.jsonl"):
            path.write_bytes(b"".join(path.read_bytes().rpartition(b"\n")[:2]))
        try:
            yield Side(place, run, place.files())
        except UserError as error:
            error.args = (str(error).replace(str(run.path), place.name),)
            raise


def _sync_folder(source: Place, files: Files, dest: Place, with_data: bool, verify: bool) -> Outcome:
    names = {PurePosixPath(name).name for name in files}
    require(names & {CONFIG, *SEALS.values()}, f"{source.name} holds no run, snapshot or prepared data.")
    runs = sorted(name.removesuffix("data.json") for name in files if name.endswith("/data.json"))
    runs = [run for run in runs if run + CONFIG in files]
    copied = _copy_sealed(source, {n: size for n, size in files.items() if not n.startswith(tuple(runs))}, dest, verify)
    return Outcome(copied + sum(sync(source / run, dest / run, with_data, verify).copied for run in runs))


def _sync_run(ours: Side, theirs: Side, with_data: bool, verify: bool) -> Outcome:
    source, dest, staged = ours.place, theirs.place, Place.local(ours.run.path)
    stale, aside = _superseded(ours, theirs)
    for folder in STEPWISE:
        names = [name.partition("/")[2] for name in stale if name.startswith(folder)]
        (dest / folder).move(names, dest / aside / folder)

    changed = {name for name in RECORDS if ours.record(name) not in (None, theirs.record(name))}
    copied = staged.copy(changed & {CONFIG, "data.json"}, dest, "--ignore-times")  # they say whose folder it is
    copied += staged.copy(changed - {CONFIG, "data.json", SUMMARY}, dest, "--ignore-times")

    last, checkpoints = last_sound_step(ours.run), _checkpoints_to_copy(ours)
    steps = ours.steps("snapshots") | ours.steps("dynamics")
    there = {name: size for name, size in theirs.files.items() if name not in stale and not verify}
    weights = {
        name: size
        for name, size in ours.files.items()
        if name.startswith(OTHER_WEIGHTS) or (name in steps and steps[name] <= last)
        # A complete snapshot never changes, so it is not looked at again.
        if not (name.startswith("snapshots/") and there.get(name) == size and _seal(name) in there)
    }
    copied += _copy_sealed(source, weights, dest, verify, ours.files)
    if with_data and (verify or f"{CARRIED_DATA}/{shards.MANIFEST}" not in theirs.files):
        copied += _carry_data(ours, dest, verify)
    copied += source.copy(checkpoints, dest, *["--checksum"] * verify)

    summary = ours.run.summary()
    caught_up = summary.get("steps", 0) <= len(ours.curve())
    copied += staged.copy(changed & {SUMMARY} if caught_up else [], dest, "--ignore-times")
    handled = (*OTHER_WEIGHTS, *(f"{folder}/" for folder in (*STEPWISE, CARRIED_DATA)))
    others = [name for name in ours.files if name not in RECORDS and not name.startswith(handled)]
    copied += source.copy(others, dest, "--local-no-check-updated", *["--checksum"] * verify)  # logs may be growing
    return Outcome(copied, caught_up and summary.get("status") == "finished")


def _superseded(ours: Side, theirs: Side) -> tuple[set[str], str]:
    """The destination's files that the source has gone back on, and the folder to set them aside in.

    A destination that holds anything else that the source has not is refused.
    """
    config = ours.run.config()
    if not theirs.record(CONFIG):
        return set(), ""
    another = f"{theirs.place.name} holds another run. Choose another destination."
    require(theirs.run.read("data").get("digest") in (None, ours.run.read("data").get("digest")), another)
    require(not theirs.run.changes(config), another)

    pairs = zip(ours.curve(), theirs.curve(), strict=False)  # their timings tell two tries at a step apart
    agreed = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    entries, known = Rollbacks.of(ours.run).entries, Rollbacks.of(theirs.run).entries
    checkpoints, stepwise = theirs.steps("checkpoints"), theirs.steps("snapshots") | theirs.steps("dynamics")
    ahead = f"{theirs.place.name} holds steps of this run that {ours.place.name} has not. Sync from there instead."
    require(entries[: len(known)] == known, ahead)
    require(theirs.run.summary().get("status") != "finished" or agreed == len(theirs.curve()), ahead)

    if len(entries) > len(known):
        first = min(entry.step for entry in entries[len(known) :])
        limit = min(agreed, first - 1, max(_checkpoints_to_copy(ours).values(), default=0))
        stale = {name for name, step in checkpoints.items() if step > limit}
        stale |= {name for name, step in stepwise.items() if step >= first}
        return stale, f"abandoned/rollback-{len(known) + 1}"
    stale = {name for name, step in checkpoints.items() if step > agreed}
    require(all(name.replace(".pt", ".damaged") in ours.files for name in stale), ahead)
    return stale, "abandoned/resume"


def _checkpoints_to_copy(ours: Side) -> dict[str, int]:
    """None ahead of the curve. Nothing is deleted from a copy, so it has many more than a resume needs."""
    last, keep = min(len(ours.curve()), last_sound_step(ours.run)), ours.run.config().checkpoint.keep
    found = {name: step for name, step in ours.steps("checkpoints").items() if step <= last}
    if len(found) <= keep + 2:
        return found
    from vintagelm.training.checkpoints import worth_keeping

    kept = worth_keeping(list(found.values()), keep)
    return {name: step for name, step in found.items() if step in kept}


def _carry_data(ours: Side, dest: Place, verify: bool) -> int:
    """The shards go inside the copy, so that it alone is enough to resume or trace."""
    known = ours.run.read("data")
    elsewhere = [known["path_from_run"], known["path"]] if known and not ours.place.remote.startswith(":s3") else []
    for number, place in enumerate(ours.place / each for each in (CARRIED_DATA, *elsewhere)):
        place.fetch([shards.MANIFEST], looked := ours.run.path / f"shards-{number}")
        if any(b'"tokenizer_digest"' in path.read_bytes() for path in looked.iterdir()):  # and not some other manifest
            files = {name: size for name, size in place.files().items() if "/" not in name}
            return _copy_sealed(place, files, dest / CARRIED_DATA, verify)
    log.warning("The shards of %s were not found, so the copy has none. --no-data skips them.", ours.place.name)
    return 0


def _seal(name: str) -> str | None:
    """The file that marks the innermost folder around this one as complete."""
    for folder in PurePosixPath(name).parents:
        for pattern, seal in SEALS.items():
            if re.fullmatch(pattern, folder.name):
                return str(folder / seal)
    return None


def _copy_sealed(source: Place, files: Files, dest: Place, verify: bool, listing: Files | None = None) -> int:
    complete = {name for name in files if _seal(name) is None or _seal(name) in (listing or files)}
    seals = {name for name in complete if PurePosixPath(name).name in SEALS.values()}
    return sum(source.copy(sorted(names), dest, *["--checksum"] * verify) for names in (complete - seals, seals))
