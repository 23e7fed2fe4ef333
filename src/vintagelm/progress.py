"""Progress of long work: a bar in a terminal, and a line now and then in a log file."""

import io
import logging
import shutil
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)
LOG_SECONDS = 30


class _ToLog(io.TextIOBase):
    def write(self, text: str) -> int:
        if line := text.strip():
            log.info(line)
        return len(text)


def terminal_size() -> dict[str, Any]:
    """For tqdm, which left to itself draws nothing in a terminal with no size."""
    return dict(zip(("ncols", "nrows"), shutil.get_terminal_size(), strict=True))


def progress(title: str, items: Iterable[Any] | None = None, total: int | None = None, **options: Any) -> tqdm:
    """`options` are tqdm's."""
    if sys.stderr.isatty():
        options |= terminal_size()
    else:
        # With no columns there is no bar, and at position 0 no escape code.
        options |= {"file": _ToLog(), "delay": LOG_SECONDS, "mininterval": LOG_SECONDS, "ncols": 0, "position": 0}
    return tqdm(items, title, total, leave=False, miniters=1, **options)
