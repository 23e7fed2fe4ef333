"""The same command again: after kills, signals, damage, moves and changes of mind."""

import errno
import json
import os
import resource
import shutil
import signal
from unittest import mock

import pytest
import torch

from faults import callback
from runs import ENDLESS, Lab, curve, final_weights, identical, kinds, output, vintagelm, wait_until
from vintagelm.errors import UserError
from vintagelm.training.checkpoints import REACH, worth_keeping

HARD = ("model.dropout=0.1", "train.micro_batch_size=2")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, data_dir):
    lab = Lab(tmp_path_factory.mktemp("unbroken"), data_dir)
    lab.command(*HARD)
    return lab.run()


def stop_at(lab, step, *overrides, name="SIGTERM"):
    return lab.train(*overrides, callback("Signal", step=step - 1, name=name), expect="stopped")


def test_the_run_directory(unbroken):
    rows = unbroken.metrics()
    assert [row["step"] for row in rows] == list(range(1, 31))
    assert all({"tokens", "flops", "loss", "lr", "grad_norm", "tokens_per_s"} <= row.keys() for row in rows)
    assert [row["step"] for row in rows if "val_loss" in row and "val_bpb" in row] == [10, 20, 30]
    assert not any("utilisation" in row for row in rows)  # a CPU has no rated peak
    assert rows[-1]["loss"] < rows[0]["loss"] - 0.5
    summary = unbroken.summary()
    assert (summary["status"], summary["steps"], summary["tokens"]) == ("finished", 30, 30 * 6 * 32)
    assert summary["flops"] == rows[-1]["flops"] == 6 * summary["parameters"] * summary["tokens"]
    assert summary["val_loss"] == rows[-1]["val_loss"]
    assert list(unbroken.snapshots()) == [0, 1, 2, 4, 8, 10, 20, 30]
    assert list(unbroken.checkpoints())[-2:] == [28, 30]


def test_kills_between_saves_and_inside_one(lab, unbroken):
    lab.command(*HARD, callback("Signal", step=10), expect=-signal.SIGKILL)
    lab.command(*HARD, callback("KillInSave", step=21), expect=-signal.SIGKILL)
    assert max(lab.run().checkpoints()) == 14
    assert "interrupted" in vintagelm("report", lab.run().path, cwd=lab.folder).stdout
    with lab.run().metrics_path.open("a") as file:
        file.write('{"step": 2')  # a line that the kill cut off
    assert "Resuming" in lab.command(*HARD)
    assert identical(lab.run(), unbroken)
    assert not list(lab.run().path.glob("checkpoints/.*"))
    assert [(event["kind"], event["step"]) for event in lab.run().events()] == [("resume", 7), ("resume", 14)]


@pytest.mark.parametrize("optim", ["muon", "adamw"])
def test_stops_before_on_and_after_a_validation(lab, optim):
    settings = (*HARD, f"optim={optim}")
    for step, name in [(9, "SIGTERM"), (12, "SIGINT"), (20, "SIGTERM"), (29, "SIGUSR1")]:
        run = stop_at(lab, step, *settings, name=name)
        assert (run.summary()["status"], run.summary()["steps"], max(run.checkpoints())) == ("stopped", step, step)
    assert identical(lab.train(*settings), lab.train(*settings, name="straight"))


def test_a_second_signal_does_not_cost_the_checkpoint_of_the_first(lab):
    lab.command(callback("Signal", step=8, name="SIGTERM"), callback("SignalInSave"), expect=143)
    assert (lab.run().current_summary()["status"], max(lab.run().checkpoints())) == ("stopped", 9)


def test_signals_are_handled_as_before_once_a_run_has_ended(lab):
    before = signal.getsignal(signal.SIGINT)
    lab.train("train.steps=1")
    assert signal.getsignal(signal.SIGINT) is before


def test_a_signal_from_outside_and_a_second_process(lab):
    first = lab.start(*ENDLESS, "snapshots.every=null")
    wait_until(lambda: len(lab.run().metrics()) > 3)
    assert "Another process is training" in lab.command(*ENDLESS, expect=1)
    assert lab.run().current_summary()["status"] == "running"
    os.killpg(first.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
    assert first.wait(120) == 143
    assert "Traceback" not in output(first)
    assert lab.run().summary()["status"] == "stopped"
    assert max(lab.run().checkpoints()) == len(lab.run().metrics())


def test_a_kill_after_the_last_checkpoint(lab):
    run = lab.train()
    finished = run.summary()
    run.write("summary", finished | {"status": "running", "steps": 20, "val_loss": None})
    assert lab.train().summary() == finished


def test_another_micro_batch_size_gives_the_same_curve(lab, unbroken):
    stop_at(lab, 11, *HARD)
    resumed = lab.train("model.dropout=0.1", "train.micro_batch_size=5")
    for ours, theirs in zip(curve(resumed), curve(unbroken), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x01
    path.write_bytes(content)


def poison(path):
    state = torch.load(path, weights_only=True)
    state["weights"]["norm.weight"][0] = torch.nan
    torch.save(state, path)


@pytest.mark.parametrize("damage", [flip_a_byte, poison, lambda path: os.truncate(path, 5000)])
def test_a_damaged_checkpoint_falls_back(lab, finished_run, damage):
    run = stop_at(lab, 16)
    damage(run.checkpoint_path(16))
    os.utime(run.checkpoint_path(7))  # the step decides which is newest, not the clock
    assert identical(lab.train(), finished_run)
    assert [(event["kind"], event["step"]) for event in run.events()][1:] == [
        ("damaged_checkpoint", 16),
        ("resume", 14),
    ]


def test_unreadable_checkpoints_cost_nothing(lab, monkeypatch):
    run = stop_at(lab, 9)
    before = run.checkpoints(), run.metrics()
    with monkeypatch.context() as patch:
        patch.setattr("zipfile.ZipFile.testzip", mock.Mock(side_effect=OSError(errno.EIO, "Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            lab.train()
    for path in run.checkpoints().values():
        flip_a_byte(path)
    with pytest.raises(UserError, match="Every checkpoint"):
        lab.train()
    assert (run.checkpoints(), run.metrics()) == before


def test_a_checkpoint_from_a_newer_version_is_left_alone(lab):
    path = stop_at(lab, 9).checkpoint_path(9)
    torch.save(torch.load(path, weights_only=True) | {"version": 99}, path)
    with pytest.raises(UserError, match="Upgrade vintagelm"):
        lab.train()
    assert path.exists()


def test_a_finished_run_does_nothing(lab):
    run = lab.train()
    before = {path: path.stat().st_mtime_ns for path in run.path.rglob("[!.]*")}
    assert "already finished" in lab.command()
    assert {path: path.stat().st_mtime_ns for path in run.path.rglob("[!.]*")} == before


@pytest.mark.parametrize("change", ["optim.lr=0.5", "train.batch_size=3", "seed=1", "train.steps=31"])
def test_a_change_to_the_result_is_refused_by_key(lab, finished_run, change):
    shutil.copytree(finished_run.path, lab.run().path)
    key, _, value = change.partition("=")
    with pytest.raises(UserError, match=f"{key} was .* and is now {value}.*branch"):
        lab.train(change)


def test_changed_text_is_refused_and_moved_text_is_not(lab, tmp_path):
    from pydoc_data.topics import topics

    text = tmp_path / "text.txt"
    text.write_text("\n\n".join(sorted(topics.values()))[:60_000], encoding="utf-8")
    stop_at(lab, 5, "data=text", f"data.path={text}")
    (tmp_path / "moved").mkdir()
    moved = shutil.copy(text, tmp_path / "moved")
    text.write_text("\n\n".join(sorted(topics.values()))[:70_000], encoding="utf-8")
    with pytest.raises(UserError, match="other tokens"):
        lab.train("data=text", f"data.path={text}")
    lab.train("data=text", f"data.path={moved}")


def test_a_moved_run_goes_on_from_shards_alone(lab, finished_run, tmp_path):
    run = stop_at(lab, 12)
    shards = shutil.copytree(run.read("data")["path"], tmp_path / "elsewhere" / "shards")
    run.path.rename(tmp_path / "elsewhere" / "new name")
    moved = lab.train(f"data.prepared={shards}", f"data_dir={tmp_path / 'none'}", name="elsewhere/new name")
    assert identical(moved, finished_run)


def test_checkpoints_by_the_clock_and_a_time_limit(lab):
    run = lab.train("checkpoint.every=null", "checkpoint.minutes=1e-9", "checkpoint.keep=99")
    assert list(run.checkpoints()) == list(range(2, 31, 2))
    limited = lab.train("train.max_hours=1e-9", name="limited", expect="stopped")
    assert list(limited.checkpoints()) == [2]
    assert "train.max_hours" in limited.events()[-1]["message"]


@pytest.mark.parametrize("every", [1, 7, 200, 1000])
def test_few_checkpoints_are_kept_and_one_is_old_enough_for_a_rollback(every):
    kept = set()
    for step in range(every, 5000, every):
        kept = worth_keeping([*kept, step], keep=2) & {*kept, step}
        assert len(kept) <= 4
        assert min(kept) <= max(every, step - REACH)


def test_too_little_disk_is_refused_at_the_start(lab):
    with pytest.raises(UserError, match="GB more for checkpoints and snapshots"):
        lab.train(
            "model.width=8192", "model.mlp_width=32768", "model.layers=400", "snapshots.every=1", "train.steps=999"
        )


def test_the_disk_estimate_covers_a_real_run(lab, finished_run):
    stored = [*finished_run.checkpoints().values(), *finished_run.path.glob("snapshots/*/*")]
    used = sum(path.stat().st_size for path in stored)
    assert used < lab.job().disk_bytes() < 2 * used


def test_a_disk_that_fills_fails_loudly_and_keeps_the_last_checkpoint(lab, finished_run):
    run = stop_at(lab, 9)
    size = run.checkpoint_path(9).stat().st_size

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, size // 2))

    printed = lab.command(expect=1, preexec_fn=limit_files)
    assert "Could not write" in printed and "File too large" in printed and "Traceback" not in printed
    assert (max(run.checkpoints()), run.summary()["status"]) == (9, "stopped")
    assert identical(lab.train(), finished_run)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_run_directory_fails_loudly(lab):
    run = stop_at(lab, 9)
    (run.path / "checkpoints").chmod(0o500)
    with pytest.raises(UserError, match="Permission denied"):
        lab.train()
    assert max(run.checkpoints()) == 9


def test_a_foreign_directory_is_not_taken_over(lab):
    lab.run().path.mkdir()
    (lab.run().path / "config.yaml").write_text("mine: true")
    with pytest.raises(UserError, match="not written by vintagelm"):
        lab.train()


def test_starting_from_a_model_with_a_longer_context(lab, finished_run, tmp_path):
    source = shutil.copytree(finished_run.path, tmp_path / "source")
    settings = (f"init_from={source}", "model.context=64", "model.width=128", "model.vocab_size=999")
    run = stop_at(lab, 5, *settings)
    shutil.rmtree(source)
    lab.train(*settings)
    assert run.metrics()[0]["loss"] < finished_run.metrics()[0]["loss"] - 0.5
    assert run.summary()["val_loss"] < finished_run.summary()["val_loss"]
    assert final_weights(run)["embedding.weight"].shape == (384, 32)
    assert json.loads((run.snapshot_path(30) / "config.json").read_text())["max_position_embeddings"] == 64
    assert kinds(run) == ["stop", "resume"]
