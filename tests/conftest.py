import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and their models are tiny

import pytest

from runs import Lab


def pytest_collection_modifyitems(items):
    """Tests that compile take minutes. Begun last, they would leave the other workers idle."""
    items.sort(key=lambda item: not item.get_closest_marker("compiles"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def lab(tmp_path, data_dir):
    with Lab(tmp_path, data_dir) as lab:
        yield lab


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, data_dir):
    """A short run of the tiny model. Shared, so only to be read."""
    return Lab(tmp_path_factory.mktemp("finished"), data_dir).train()
