"""Syncing to real SSH and S3 servers on loopback, through a relay that can cut the connection."""

import getpass
import os
import random
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from faults import callback
from runs import identical, vintagelm, wait_until
from vintagelm import sync as syncing
from vintagelm.analysis.trace import step_text
from vintagelm.errors import UserError
from vintagelm.places import Place, TransferError
from vintagelm.training.module import LanguageModel
from vintagelm.training.run import Run
from vintagelm.training.stored import open_job

pytestmark = pytest.mark.skipif(not shutil.which("rclone"), reason="needs rclone")
QUICK = "callbacks.dynamics=null", "snapshots.early=false"


def sync(source, dest, **options):
    return syncing.sync(Place.parse(str(source)), Place.parse(str(dest)), **options)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if not path.name.startswith(".")}


class Relay:
    """Passes bytes on until `budget` is spent, and from then on drops every connection."""

    def __init__(self, target):
        self.target, self.budget, self.listener = target, float("inf"), socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.target))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.pump, args=pair, daemon=True).start()

    def pump(self, source, sink):
        with source, suppress(OSError):
            while (data := source.recv(65536)) and self.budget > 0:
                self.budget -= len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def served(command_for):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command_for(port), stderr=subprocess.DEVNULL) as process:
        relay = Relay(port)
        try:
            wait_until(listening, 30)
            yield relay
        finally:
            process.kill()
            relay.listener.close()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    (tmp_path / "s3" / "bucket").mkdir(parents=True)
    options = "--auth-key=key,secret", "--dir-cache-time=0s"
    with served(lambda port: ["rclone", "serve", "s3", tmp_path / "s3", f"--addr=127.0.0.1:{port}", *options]) as relay:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        keys = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}
        for name, value in (keys | {"ENDPOINT_URL": f"http://127.0.0.1:{relay.port}"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield relay, "s3://bucket/a run", tmp_path / "s3" / "bucket" / "a run"


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    if not shutil.which("sshd"):
        pytest.skip("needs sshd")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "known").write_text(f"test {(tmp_path / 'host.pub').read_text()}")
    client = f"-F none -i {tmp_path}/user -o IdentityAgent=none -o UserKnownHostsFile={tmp_path}/known"
    monkeypatch.setenv("VINTAGELM_SSH", f"ssh {client} -o HostKeyAlias=test -o KexAlgorithms=curve25519-sha256")
    settings = [f"HostKey {tmp_path}/host", f"AuthorizedKeysFile {tmp_path}/user.pub", "StrictModes no", "PidFile none"]
    settings += ["ListenAddress 127.0.0.1", "Subsystem sftp internal-sftp", "PasswordAuthentication no"]
    (tmp_path / "sshd.conf").write_text("\n".join([*settings, f"SetEnv HOME={tmp_path}", "PermitUserRC no", ""]))
    server = [shutil.which("sshd"), "-f", tmp_path / "sshd.conf"]
    if (tried := subprocess.run([*server, "-t"], capture_output=True, text=True)).returncode:
        pytest.skip(f"sshd cannot run here: {tried.stderr}")
    with served(lambda port: [*server, "-D", "-p", str(port)]) as relay:
        yield relay, f"ssh://{getpass.getuser()}@127.0.0.1:{relay.port}{tmp_path}/it's a run", tmp_path / "it's a run"


@pytest.mark.parametrize("server", ["s3", "ssh"])
def test_a_cut_copy_is_sound_and_the_next_pass_completes_it(server, request, lab):
    relay, place, folder = request.getfixturevalue(server)
    run = lab.train(*QUICK, "train.steps=10")
    run.checkpoint_path(10).write_bytes(random.Random(0).randbytes(8_000_000))
    relay.budget = 5_000_000
    with pytest.raises(TransferError):
        sync(run.path, place)
    # This S3 server writes an upload in place, and takes a moment to drop one that was cut off.
    wait_until(lambda: not (folder / "checkpoints" / "step-000010.pt").exists(), 60)
    arrived = {name: data for name, data in contents(folder).items() if not name.endswith(".partial")}
    assert "snapshots/step-000010/snapshot.json" in arrived
    assert not {"checkpoints/step-000010.pt", "summary.json"} & arrived.keys()

    relay.budget = float("inf")
    outcome = sync(run.path, place)
    assert outcome.finished
    assert outcome.copied == len(contents(run.path).keys() - arrived.keys())
    sync(place, lab.folder / "home")
    home = contents(lab.folder / "home")
    assert {name: data for name, data in home.items() if not name.startswith("data/")} == contents(run.path)
    assert step_text(open_job(lab.folder / "home"), 3) == step_text(open_job(run.path), 3)


def test_an_unknown_ssh_server_is_refused(ssh, finished_run, tmp_path):
    (tmp_path / "known").write_text("")
    with pytest.raises(TransferError, match="Check that ssh logs in"):
        sync(finished_run.path, ssh[1])
    assert not ssh[2].exists()


def test_a_file_whose_checksum_differs_over_ssh_is_not_kept(ssh, finished_run, tmp_path):
    """The server's md5sum is made to tell the truth only about empty input, which is how rclone tries it out."""
    (tmp_path / "ssh").write_text(
        '#!/bin/sh\ncase "$*" in *md5sum\\ /*) echo 0123456789abcdef0123456789abcdef;; *) exec ssh "$@";; esac\n'
    )
    os.environ["VINTAGELM_SSH"] = os.environ["VINTAGELM_SSH"].replace("ssh", f"sh {tmp_path / 'ssh'}", 1)
    with pytest.raises(TransferError, match="corrupted on transfer"):
        Place.local(finished_run.path).copy(["config.yaml"], Place.parse(ssh[1]))
    assert not contents(ssh[2])


def test_a_fresh_machine_resumes_from_the_upload_alone(lab, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    upload = "callbacks=upload", f"callbacks.upload.to={lab.folder / 'copy'}", *QUICK
    lab.train(*upload, "train.max_hours=1e-9", f"data_dir={lab.folder / 'lost'}", name="lost-run", expect="stopped")
    for name in ("lost", "lost-run"):
        shutil.rmtree(lab.folder / name)
    with pytest.raises(UserError, match="holds steps of this run"):
        lab.train(*upload, name="forgot-to-fetch")
    sync(lab.folder / "copy", lab.run().path)
    run = lab.train(*upload, f"data_dir={lab.folder / 'empty'}")
    assert not (lab.folder / "empty").exists()  # it trained on the shards that the copy carries
    assert identical(run, lab.train(*QUICK, name="straight"))
    assert contents(run.path).items() <= contents(lab.folder / "copy").items()


def test_a_copy_follows_a_rollback_and_can_be_resumed_at_every_pass(lab, monkeypatch):
    settings, copy = (*QUICK, callback("NaNGradient", first=23, last=25), "snapshots.every=7"), lab.run("copy")
    step, passes = LanguageModel.training_step, []

    def syncing_first(model, batch):
        if (len(model.rollbacks.entries), batch.step) in [(0, 22), (1, 9), (1, 22)]:
            model.writer.wait()
            sync(lab.run().path, copy.path)
            assert max(copy.checkpoints()) <= len(copy.metrics())
            passes.append(shutil.copytree(copy.path, lab.folder / f"pass-{len(passes)}"))
        step(model, batch)

    with monkeypatch.context() as patch:
        patch.setattr(LanguageModel, "training_step", syncing_first)
        run = lab.train(*settings)
    sync(run.path, copy.path)
    assert len(passes) == 3
    assert identical(copy, run)
    abandoned = Run(copy.path / "abandoned" / "rollback-1")
    assert abandoned.checkpoint_path(21).read_bytes() == Run(passes[0]).checkpoint_path(21).read_bytes()
    for folder in passes[:2]:
        with pytest.raises(UserError, match="holds steps of this run"):
            sync(folder, copy.path)
        assert identical(lab.train(*settings, name=folder.name), run)


def test_only_what_is_new_and_complete_is_copied_and_nothing_is_deleted(finished_run, tmp_path):
    run, copy = Run(shutil.copytree(finished_run.path, tmp_path / "runs" / "one")), Run(tmp_path / "copies" / "one")
    (run.snapshot_path(10) / "snapshot.json").unlink()
    (run.path / "checkpoints" / ".step-000035.pt.partial").write_text("half")
    lines = run.metrics_path.read_bytes().splitlines(keepends=True)
    run.metrics_path.write_bytes(b"".join(lines)[:-9])
    sync(run.path.parent, copy.path.parent)
    assert copy.metrics_path.read_bytes() == b"".join(lines[:29])
    assert max(copy.checkpoints()) == 28
    assert copy.snapshots().keys() == run.snapshots().keys() - {10}
    assert not copy.summary()
    assert not list(copy.path.rglob("*.partial"))

    shutil.rmtree(run.snapshot_path(4))
    weights = copy.snapshot_path(20) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert sync(run.path, copy.path).copied == 0
    assert sync(run.path, copy.path, verify=True).copied == 1
    assert weights.read_bytes() == (run.snapshot_path(20) / "model.safetensors").read_bytes()
    assert 4 in copy.snapshots()


def test_prepared_data_is_copied_once_it_is_complete(finished_run, tmp_path):
    corpus = open_job(finished_run.path).shards.folder.parent
    source = shutil.copytree(corpus, tmp_path / "data" / corpus.name)
    (source / f"tokens-{'0' * 12}").mkdir()
    (source / f"tokens-{'0' * 12}" / "train.bin").write_text("unfinished")
    sync(tmp_path / "data", tmp_path / "copy")
    assert contents(tmp_path / "copy" / corpus.name) == contents(corpus)


def test_watching_outlasts_a_failure_and_ends_with_the_run(finished_run, tmp_path, monkeypatch):
    copy, failures = Place.copy, [TransferError("cut")]

    def failing_once(*arguments):
        if failures:
            raise failures.pop()
        return copy(*arguments)

    monkeypatch.setattr(Place, "copy", failing_once)
    syncing.watch(Place.local(finished_run.path), Place.local(tmp_path / "copy"), 0.01, with_data=False)
    assert contents(tmp_path / "copy") == contents(finished_run.path)


def test_refusals_change_nothing(finished_run, lab):
    other = lab.train(*QUICK, "train.steps=2")
    before = contents(other.path)
    for source, dest, message in [
        (finished_run.path, other.path, "holds another run"),
        (other.path, other.path / "inner", "inside it"),
        (lab.folder / "absent", other.path, "holds no run"),
        (other.path, "ssh://me:hunter2@127.0.0.1/run", "no password"),
    ]:
        with pytest.raises(UserError, match=message) as caught:
            sync(source, dest)
        assert "hunter2" not in str(caught.value)
    assert contents(other.path) == before
    done = vintagelm("sync", other.path, lab.folder / "copy", env=os.environ | {"PATH": ""})
    assert (done.returncode, "needs rclone" in done.stderr) == (1, True)
