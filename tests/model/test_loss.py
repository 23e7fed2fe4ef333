"""The chunked loss in bf16, against torch's cross-entropy in fp64."""

import pytest
import torch
from torch.nn import functional as F

from runs import distance
from vintagelm.model import loss


@pytest.mark.parametrize("certainty", [0, 8, 16])
def test_gradients_hold_over_many_chunks_however_sure_the_model_is(monkeypatch, certainty):
    """At 16, the target's probability rounds to 1 in bf16."""
    monkeypatch.setattr(loss, "chunk_tokens", lambda *_: 16)
    torch.manual_seed(0)
    targets = torch.randint(64, (1, 512))
    hidden = (torch.randn(1, 512, 64) + certainty * F.one_hot(targets, 64)).bfloat16().requires_grad_()
    head = torch.eye(64, requires_grad=True)  # so that the logits themselves are exact
    targets[0, ::7] = loss.IGNORED
    ours = loss.NextTokenLoss()(hidden, head, targets)
    plain = F.cross_entropy(hidden[0].double() @ head.double().T, targets[0], reduction="sum")
    assert ours.item() / 512 == pytest.approx(plain.item() / 512, abs=3e-4)
    gradients, expected = (torch.autograd.grad(each, (hidden, head)) for each in (ours, plain))
    assert max(map(distance, gradients, expected)) < 0.01
    assert gradients[0][0, ::7].eq(0).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_hopeless_token_keeps_its_gradient_and_a_finite_loss(dtype):
    hidden = torch.tensor([[500, 0]], dtype=dtype)
    nats, gradient, _ = loss.NextTokenLoss().gradients(hidden, torch.eye(2), torch.tensor([1]))
    assert 85 < nats < 86
    assert gradient.tolist() == [[1, -1]]
    assert loss.NextTokenLoss().gradients(hidden * torch.nan, torch.eye(2), torch.tensor([1]))[0].isnan()
