"""Rollbacks. rollbacks.json lies outside the state that is rolled back, and alone fixes each step's data and rate."""

import math
from dataclasses import asdict, dataclass

from vintagelm.files import write_text
from vintagelm.training.run import Run, json_lines

LEAD_STEPS = 10  # trouble starts a little before it shows
CALM_STEPS = 1000  # trouble this long after a rollback is a new incident


@dataclass(frozen=True)
class Rollback:
    """From `step` on, `skipped` batches have been passed over in all, and the rate is scaled by `lr_scale`."""

    step: int = 1
    skipped: int = 0
    lr_scale: float = 1.0
    attempt: int = 1  # among the rollbacks of one incident


@dataclass(frozen=True)
class Rollbacks:
    entries: tuple[Rollback, ...] = ()

    @classmethod
    def of(cls, run: Run) -> "Rollbacks":
        return cls(tuple(Rollback(**entry) for entry in run.read("rollbacks").get("entries", [])))

    @property
    def tries(self) -> int:
        """How many rollbacks the latest incident has had."""
        return self.entries[-1].attempt if self.entries else 0

    @property
    def first_steps(self) -> list[int]:
        return [entry.step for entry in self.entries]

    def in_force(self, step: int) -> Rollback:
        return next((entry for entry in reversed(self.entries) if entry.step <= step), Rollback())

    def batch_number(self, step: int) -> int:
        """Which batch of the data order, from 0, this step trains on."""
        return step - 1 + self.in_force(step).skipped

    def next(self, onset: int, noticed: int) -> Rollback:
        """An incident's first rollback only skips data. Later ones also divide the rate: by 2, by 4 more, by 8."""
        step = max(self.in_force(onset).step, onset - LEAD_STEPS)  # an earlier rollback is not undone
        last = self.entries[-1] if self.entries else Rollback()
        earlier = self.tries if onset - last.step < CALM_STEPS else 0
        return Rollback(step, self.batch_number(noticed) + 1 - (step - 1), last.lr_scale / 2**earlier, earlier + 1)


def abandoned_by(run: Run, number: int) -> Run:
    """What a rollback, counted from 1, has set aside."""
    return Run(run.path / "abandoned" / f"rollback-{number}")


def last_sound_step(run: Run) -> float:
    """Until a rollback has been carried out, what it abandons still lies among the rest."""
    ledger = run.read("rollbacks")
    return math.inf if ledger.get("settled", True) else ledger["entries"][-1]["step"] - 1


def commit(run: Run, rollback: Rollback) -> None:
    """Decide on a rollback with one atomic write. `settle` carries it out, now or after a kill."""
    entries = [asdict(entry) for entry in (*Rollbacks.of(run).entries, rollback)]
    run.write("rollbacks", {"entries": entries, "settled": False})


def settle(run: Run) -> None:
    """Set aside what the newest rollback abandons. Safe to cut off and repeat."""
    ledger = run.read("rollbacks")
    if ledger.get("settled", True):
        return
    first = ledger["entries"][-1]["step"]
    abandoned = abandoned_by(run, len(ledger["entries"]))
    write_text(abandoned.metrics_path, json_lines(run.metrics()[first - 1 :]))
    for step, path in run.snapshots().items():
        if step >= first:
            abandoned.snapshot_path(step).parent.mkdir(exist_ok=True)
            path.rename(abandoned.snapshot_path(step))
    for step, path in run.checkpoints().items():
        if step >= first:
            path.unlink()
    run.write("rollbacks", ledger | {"settled": True})
