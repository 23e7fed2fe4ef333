"""Which part of the package may import which. Data flows one way, through files."""

import ast
import subprocess
import sys

import pytest

from runs import ROOT

FRAMEWORKS = {"lightning", "hydra", "omegaconf"}
LATER_THAN_TOKENS = {"vintagelm.model", "vintagelm.training", "vintagelm.inference", "vintagelm.analysis"}
FORBIDDEN = {
    "": {"vintagelm.callbacks", "vintagelm.data_modules"},
    "corpus": {"torch", *FRAMEWORKS, "vintagelm.tokens", "vintagelm.cli", *LATER_THAN_TOKENS},
    "tokens": {"torch", *FRAMEWORKS, "vintagelm.corpus", "vintagelm.cli", *LATER_THAN_TOKENS},
    "model": {*FRAMEWORKS, "vintagelm.corpus", "vintagelm.tokens", "vintagelm.cli", *LATER_THAN_TOKENS}
    - {"vintagelm.model"},
    "training": {"omegaconf", "vintagelm.cli"},
    "inference": {*FRAMEWORKS, "vintagelm.cli"},
    "analysis": {*FRAMEWORKS, "vintagelm.cli"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_go_one_way(part):
    paths = list((ROOT / "src" / "vintagelm" / part).rglob("*.py"))
    assert paths
    banned = tuple(f"{name}." for name in FORBIDDEN[part])
    assert [(path.name, name) for path in paths for name in imports(path) if f"{name}.".startswith(banned)] == []


def test_training_leaves_the_unused_metrics_out_and_a_callback_can_still_use_them(lab):
    script = """
import gc, sys
from vintagelm.cli.train import main

assert main(sys.argv[1:]) == 0
assert not {"torchmetrics.text", "scipy.stats", "transformers"} & set(sys.modules)
assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
assert gc.isenabled()

import scipy.signal, torch, torchmetrics

assert torchmetrics.Accuracy("binary")(torch.tensor([0, 1, 1, 1]), torch.ones(4)) == 0.75
assert scipy.signal.fftconvolve([1, 2], [1, 1]).round().tolist() == [1, 3, 2]
for package in (torchmetrics, torchmetrics.functional, scipy.signal):
    assert all(getattr(package, name) for name in package.__all__)
"""
    subprocess.run([sys.executable, "-c", script, *lab.arguments("train.steps=2")], check=True, timeout=300)
