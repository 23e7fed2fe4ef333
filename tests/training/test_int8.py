"""int8 products against fp32 ones."""

import math
import shutil
import signal

import pytest
import torch
from torch.nn import functional as F

from faults import callback
from runs import curve, distance, identical
from vintagelm.model import loss as chunked
from vintagelm.training import checkpoints, int8

pytestmark = pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="int8 is for x86")

SHAPE = "model.width=128", "model.vocab_size=1024", "model.context=80", "model.dropout=0.1", "train.micro_batch_size=3"
IN_INT8 = "precision=auto", "compile=true", callback("WantingInt8")


@pytest.fixture(autouse=True)
def uncompiled():
    torch.manual_seed(0)
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.mark.parametrize("tops", [(int8.EIGHT_BITS, int8.SEVEN_BITS), (int8.SEVEN_BITS, int8.EIGHT_BITS)])
def test_the_largest_values_do_not_saturate(tops):
    for rows, inner, columns in [(1, 1, 1), *torch.randint(1, 300, (20, 3)).tolist()]:
        left, right = torch.randn(rows, inner).sign(), torch.randn(inner, columns).sign()
        torch.testing.assert_close(int8.product(left, right, *tops), left @ right)


@pytest.mark.parametrize("outputs", [24, 200])
def test_a_layer_keeps_small_tokens_and_small_outputs(outputs):
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(2, 50, 64), (outputs, 64), (outputs,)]]
    ours, plain = int8.linear(*inputs), F.linear(*inputs)
    assert 0 < distance(ours, plain) < 0.02
    for index, shape in [(0, (50, 1)), (1, (outputs,))]:
        gradient = torch.randn_like(plain) * torch.logspace(-15, -9, shape[0]).view(shape)
        each, expected = (torch.autograd.grad(y, inputs[index], gradient, retain_graph=True)[0] for y in (ours, plain))
        assert ((each - expected).norm(dim=-1) < 0.03 * expected.norm(dim=-1)).all()


def test_zeros_stay_zero_and_nan_reaches_the_loss():
    x, weight = torch.randn(8, 16), torch.randn(1024, 16)
    assert int8.linear(x, torch.zeros_like(weight), None).eq(0).all()
    for bad in (math.nan, math.inf):
        x[3, 3] = bad
        assert not int8.linear(x, weight, None)[3].isfinite().any()
        assert not int8.Loss().gradients(x, weight, torch.arange(8))[0].isfinite()


@pytest.mark.parametrize("confidence", [0.01, 0.3])
def test_the_loss_and_its_gradients(monkeypatch, confidence):
    monkeypatch.setattr(chunked, "chunk_tokens", lambda *_: 70)
    hidden, head = torch.randn(1, 201, 64).requires_grad_(), (confidence * torch.randn(1000, 64)).requires_grad_()
    targets = torch.randint(1000, (1, 201))
    targets[0, 150:] = chunked.IGNORED
    ours, plain = int8.Loss()(hidden, head, targets), F.cross_entropy(hidden[0] @ head.T, targets[0], reduction="sum")
    assert ours.item() == pytest.approx(plain.item(), rel=1e-3)
    gradients, expected = (torch.autograd.grad(each / 7, (hidden, head)) for each in (ours, plain))
    assert max(map(distance, gradients, expected)) < 1.2 / math.sqrt(127)  # the noise of rounding at random
    assert gradients[0][0, 150:].eq(0).all()


def test_rare_tokens_get_their_gradient_on_average():
    """Each has a fiftieth of a step, which rounding to the nearest would lose."""
    hidden, head = torch.randn(4096, 16), 0.05 * torch.randn(6350, 16)
    hidden[:, 0], head[:, 0] = 1, 0
    ours = int8.Loss().gradients(hidden, head, torch.zeros(4096, dtype=torch.long))[2][1:, 0]
    expected = (hidden @ head.T).softmax(1).sum(0)[1:]
    assert ours.mean().item() == pytest.approx(expected.mean().item(), rel=0.01)
    assert distance(ours, expected) < 0.15


@pytest.mark.compiles
def test_a_run_follows_fp32_and_resumes_bit_for_bit_and_on_more_ranks(lab):
    """One test, so that all of its runs share one compilation."""
    shape = *SHAPE, "optim.lr=0.005"  # calm enough for a close comparison
    settings = *shape, *IN_INT8, "callbacks.rounding.every=4"
    printed = lab.command(*settings, name="whole", environment={"TORCH_LOGS": "recompiles"})
    assert "compiled, int8 products" in printed
    assert "Recompiling" not in printed
    ours, plain = curve(lab.run("whole")), curve(lab.train(*shape, name="plain"))
    assert ours[0]["loss"] == pytest.approx(plain[0]["loss"], rel=0.01)
    # Rounding adds independent noise of about 13%, which lengthens the gradient.
    assert ours[0]["grad_norm"] / plain[0]["grad_norm"] == pytest.approx(math.hypot(1, 0.13), abs=0.01)
    assert ours[-1]["val_loss"] == pytest.approx(plain[-1]["val_loss"], rel=0.01)

    assert "int8 products" in lab.command(*SHAPE, *IN_INT8, name="default-rate")
    rounded, exact = (curve(run)[-1]["val_loss"] for run in (lab.run("default-rate"), lab.train(*SHAPE, name="fp32")))
    assert 0.97 < rounded / exact < 1.01  # after so few steps, rounding leaves it up to 2% lower, by seed

    lab.command(*settings, callback("Signal", step=16), expect=-signal.SIGKILL)
    shutil.copytree(lab.run().path, lab.run("sharded").path)
    lab.command(*settings)
    assert identical(lab.run(), lab.run("whole"))
    lab.command(*settings, "trainer.devices=2", "trainer.strategy=fsdp2", name="sharded")
    assert curve(lab.run("sharded"))[-1]["val_loss"] == pytest.approx(ours[-1]["val_loss"], rel=0.01)
    assert checkpoints.load(lab.run("sharded").checkpoint_path(30))["int8"]
