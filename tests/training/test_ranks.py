"""Several processes over gloo, which stand in for GPUs."""

import signal
import socket
import sys

import psutil
import pytest
import torch

from faults import callback
from runs import ENDLESS, Lab, curve, final_weights, identical, kinds, output, wait_until

# Seven sequences a step: neither the ranks nor the micro-batches divide it.
UNEVEN = ("train.batch_size=7", "train.micro_batch_size=2", "model.dropout=0.1", "train.steps=20")


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory, data_dir):
    return Lab(tmp_path_factory.mktemp("one"), data_dir).train(*UNEVEN)


def assert_same_within_rounding(run, other):
    for ours, theirs in zip(curve(run), curve(other), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)
    torch.testing.assert_close(final_weights(run), final_weights(other), atol=2e-3, rtol=0)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_three_ranks_match_one_and_resume_exactly_after_one_dies(lab, one_rank):
    three = (*UNEVEN, "trainer.devices=3")
    lab.command(*three, name="straight")
    assert_same_within_rounding(lab.run("straight"), one_rank)

    assert lab.start(*three, callback("Signal", step=9, rank=2)).wait(240) != 0
    lab.command(*three)
    assert identical(lab.run(), lab.run("straight"))


def test_changing_between_fsdp2_ddp_and_one_rank(lab, one_rank):
    """Each leg is stopped by a signal to a single rank."""
    for strategy, step, rank in [("ddp", 3, 0), ("fsdp2", 12, 1)]:
        stop = callback("Signal", step=step, name="SIGTERM", rank=rank)
        lab.command(*UNEVEN, "trainer.devices=2", f"trainer.strategy={strategy}", stop, expect=143)
        assert (lab.run().summary()["status"], max(lab.run().checkpoints())) == ("stopped", step + 1)
    assert_same_within_rounding(lab.train(*UNEVEN), one_rank)


def test_no_rank_outlives_the_first(lab):
    first = lab.start("trainer.devices=2", *ENDLESS)
    wait_until(lambda: psutil.Process(first.pid).children())
    children = psutil.Process(first.pid).children()
    first.send_signal(signal.SIGKILL)  # before the second rank has connected

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, children)))


@pytest.mark.parametrize("strategy", ["ddp", "fsdp2"])
def test_nan_on_one_rank_rolls_all_back(lab, strategy):
    lab.command("trainer.devices=2", f"trainer.strategy={strategy}", callback("NaNGradient", first=22, last=24, rank=1))
    assert kinds(lab.run()) == ["non_finite"] * 3 + ["rollback", "resume"]
    alone = lab.train(callback("NaNGradient", first=22, last=24), name="alone")
    assert_same_within_rounding(lab.run(), alone)


def test_two_nodes_under_torchrun(lab, one_rank):
    torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}".split()
    nodes = [lab.start(*UNEVEN, launcher=[sys.executable, *torchrun, f"--node-rank={node}"]) for node in (0, 1)]
    assert [node.wait(240) for node in nodes] == [0, 0], list(map(output, nodes))
    assert "2 x cpu" in output(nodes[0])
    assert_same_within_rounding(lab.run(), one_rank)


def test_two_nodes_with_the_environment_that_srun_gives(lab, one_rank):
    shared = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    shared |= {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "x", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    nodes = [lab.start(*UNEVEN, environment=shared | {"SLURM_PROCID": rank, "SLURM_NODEID": rank}) for rank in "01"]
    assert [node.wait(240) for node in nodes] == [0, 0], list(map(output, nodes))
    assert_same_within_rounding(lab.run(), one_rank)
