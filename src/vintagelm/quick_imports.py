"""Quicker imports of the training stack."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Lightning needs one class of torchmetrics, which imports every metric, and with them much of SciPy and transformers.
PACKAGES = ("torchmetrics", "scipy.signal")


@contextmanager
def uncollected() -> Iterator[None]:
    """Imports make many objects and little garbage, and looking for it would take a tenth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def lazy_metrics() -> Iterator[None]:
    """If these packages are first imported in the block, each of their own imports waits until it is used."""
    if sys.version_info < (3, 15):  # see docs/architecture.md#versions
        yield
        return
    mode, chooser = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: importer.startswith(PACKAGES))
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(chooser)
