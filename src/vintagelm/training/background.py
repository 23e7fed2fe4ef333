"""Writing to disk while training goes on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from safetensors import SafetensorError

from vintagelm.errors import UserError


class BackgroundWriter:
    """Writes land in order: a checkpoint on disk implies every snapshot before it."""

    def __init__(self) -> None:
        self._pending: deque[tuple[Path, Future[None]]] = deque()

    def submit(self, what: Path, write: Callable[[], None]) -> None:
        self.wait(leave=1)  # bounds the copies of the model in memory
        earlier = [future for _, future in self._pending]

        def after_earlier() -> None:
            for future in earlier:
                future.result()
            write()

        # A thread that outlived its write would keep its OpenMP team. With more such threads than cores, training's
        # own sleep between operations instead of spinning, and a step on a CPU takes a third longer.
        thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._pending.append((what, thread.submit(after_earlier)))
        thread.shutdown(wait=False)

    def wait(self, leave: int = 0) -> None:
        """Block until at most `leave` writes are under way, and raise if one has failed."""
        while self._pending and (len(self._pending) > leave or self._pending[0][1].done()):
            what, future = self._pending.popleft()
            try:
                future.result()
            except (OSError, RuntimeError, SafetensorError) as error:
                cause = error.__context__ if isinstance(error.__context__, OSError) else error  # torch wraps it
                raise UserError(
                    f"Could not write {what}: {cause}. Earlier checkpoints are intact. "
                    "Free space or restore write access, then run the same command."
                ) from error

    def check(self) -> None:
        self.wait(leave=len(self._pending))
