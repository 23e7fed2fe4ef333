"""The `train` command's work: start a run, resume it, or say that it is done."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from filelock import FileLock, Timeout

from vintagelm.errors import UserError
from vintagelm.prepare import prepare
from vintagelm.quick_imports import lazy_metrics, uncollected
from vintagelm.training.config import Config
from vintagelm.training.job import Job
from vintagelm.training.ranks import is_first_rank, tie_ranks_to_first
from vintagelm.training.recovery import Rollbacks
from vintagelm.training.run import Run
from vintagelm.training.stored import CARRIED_DATA, find_shards

log = logging.getLogger(__name__)


def train(config: Config) -> str:
    """Returns `finished`, `stopped`, `diverged`, or `already finished`."""
    run = Run(config.run_path)
    tie_ranks_to_first()
    with _exclusive(run) if is_first_rank() else nullcontext():
        if config.init_from:
            from vintagelm.training.warm_start import adopt

            config = adopt(config, run)
        run.require_same_result(config)
        status, tries = run.summary().get("status"), Rollbacks.of(run).tries
        if status == "finished":
            return "already finished"
        if status == "diverged" and tries >= config.recovery.max_rollbacks:
            log.info("Start a new run with a lower optim.lr, or try on with recovery.max_rollbacks=%d.", tries + 1)
            return "diverged"

        carried = find_shards(run) if (run.path / CARRIED_DATA).is_dir() else None  # a synced copy needs no text
        job = Job(config, carried or prepare(config.data, config.tokenizer, config.data_path))
        if is_first_rank():
            job.require_disk_space()
            job.record_data()
            job.record_expectations()
            run.save_config(config)
            if config.branch_from:
                from vintagelm.training.branching import branch

                branch(job)

        # Beside the data, and so on the volume: a new pod does not compile again.
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(config.data_path.resolve() / "compiled"))
        with lazy_metrics(), uncollected():
            from vintagelm.training.fit import fit  # Lightning is slow to import, so bad input is refused first

        return fit(job)


@contextmanager
def _exclusive(run: Run) -> Iterator[None]:
    """The kernel drops this lock when its process dies, so none is ever stale."""
    run.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run.lock_path)
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        raise UserError(f"Another process is training in {run.path}. Stop it, or give another run_dir.") from error
    try:
        yield
    finally:
        lock.release()
