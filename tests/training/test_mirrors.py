import socket

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from faults import callback
from vintagelm.training.run import Run


def private_wandb(tmp_path, port):
    """No credentials of the user's, and no address but loopback."""
    folders = {name: str(tmp_path) for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR")}
    return folders | {
        "WANDB_API_KEY": "",
        "WANDB_BASE_URL": f"http://127.0.0.1:{port}",
        "WANDB_ERROR_REPORTING": "false",
    }


def test_tensorboard_shows_the_curve_once_after_a_rollback(lab):
    run = lab.train("logger=tensorboard", callback("NaNGradient", first=22, last=24))
    board = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [point.step for point in board.Scalars("loss")] == list(range(1, 31))
    assert abs(board.Scalars("val_loss")[-1].value - run.summary()["val_loss"]) < 1e-5


def test_wandb_without_a_key_and_with_a_silent_server(lab, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = private_wandb(tmp_path, silent.getsockname()[1])
        settings = ("logger=wandb", "logger.wandb.timeout_seconds=2")
        faults = callback("Signal", step=15, name="SIGTERM"), callback("NaNGradient", first=5, last=5)
        first = lab.command(*settings, *faults, environment=environment, expect=143)
        second = lab.command(*settings, environment=environment | {"WANDB_API_KEY": "k" * 40})
    assert "W&B is offline (there is no API key)" in first
    assert "W&B is offline" in second
    assert "goes on without" not in first + second

    run = lab.run()
    logs = sorted(run.path.glob("wandb/offline-run-*/*.wandb"))
    assert [path.stem for path in logs] == [f"run-{run.read('wandb')['id']}"] * 2
    assert b"NaN or infinite" in logs[0].read_bytes()  # the alert
    assert b"val_bpb" in logs[1].read_bytes()
    assert not any(b"k" * 40 in path.read_bytes() for path in run.path.rglob("*") if path.is_file())


def test_each_job_of_a_sweep_has_its_own_wandb_run_even_a_branch(lab, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = private_wandb(tmp_path, silent.getsockname()[1])
        printed = lab.command(
            "-m", "logger=wandb", "train.steps=12,24", "snapshots.early=false", environment=environment
        )
    assert "goes on without" not in printed
    runs = [Run(path.parent) for path in sorted(lab.run().path.glob("*/config.yaml"))]
    assert sorted(run.read("branch").get("step", 0) for run in runs) == [0, 6]
    assert len({run.read("wandb")["id"] for run in runs}) == 2
    for run in runs:
        [log] = run.path.glob("wandb/offline-run-*/*.wandb")
        assert log.stem == f"run-{run.read('wandb')['id']}"
        assert repr(run.summary()["val_loss"]).encode() in log.read_bytes()


def test_a_mirror_that_breaks_does_not_stop_training(lab, monkeypatch, caplog):
    monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter.add_scalar", lambda *_: 1 / 0)
    assert lab.train("logger=tensorboard").summary()["steps"] == 30
    assert caplog.text.count("goes on without TensorBoard") == 1
