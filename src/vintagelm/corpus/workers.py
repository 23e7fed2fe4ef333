"""A map over processes, in bounded memory."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import loky

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}


def run_all(function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], workers: int | None) -> Iterator[Any]:
    """`function(*job)` for each job, in order. Only a few jobs a worker are held at once."""
    workers = workers or loky.cpu_count()  # unlike os.cpu_count, this knows a container's quota
    jobs = iter(jobs)
    first = list(islice(jobs, 3))
    if workers == 1 or len(first) < 3:  # starting processes would take longer than the work
        yield from (function(*job) for job in chain(first, jobs))
        return
    pool = loky.ProcessPoolExecutor(workers, initializer=_die_with, initargs=(os.getpid(),), env=ONE_THREAD)
    try:
        running: deque[Any] = deque()
        for job in chain(first, jobs):
            running.append(pool.submit(function, *job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(kill_workers=not all(future.done() for future in running))


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
