import shutil
import signal

import psutil
import pytest

from faults import callback
from runs import ENDLESS, ENVIRONMENT, curve, output, wait_until
from vintagelm.cli import train as command
from vintagelm.cli._settings import read_settings
from vintagelm.errors import UserError
from vintagelm.training.run import Run
from vintagelm.training.sweep import chains, sweep
from vintagelm.training.sweep_jobs import slots

QUICK = ("optim.schedule=wsd", "optim.decay_share=0.5", "snapshots.early=false", "callbacks.dynamics=null")


def configs(lab, *overrides):
    return [request.config for request in read_settings(["-m", *lab.arguments(*QUICK, *overrides)])]


def swept(lab, *overrides):
    """In this process, so that the tests share one server with torch imported."""
    return command.main(["-m", *lab.arguments(*overrides)])


def runs(lab, *overrides):
    return [Run(config.run_path) for config in configs(lab, *overrides)]


def test_a_job_keeps_its_readable_directory_when_the_sweep_grows():
    def folders(*overrides):
        return [each.config.run_dir for each in read_settings(["-m", "experiment=books", "data.path=~/b", *overrides])]

    assert folders("model=1m", "optim.lr=0.01") == ["runs/books_data.path=b_sweep/model=1m_optim.lr=0.01"]
    assert folders("model=1m", "optim.lr=0.01")[0] in folders("optim.lr=0.02,0.01", "model=1m")


def test_only_runs_that_share_steps_are_chained(lab):
    grid = configs(lab, "train.steps=40,10", "optim.schedule=wsd,cosine")
    assert [[config.train.steps for config in chain] for chain in chains(grid)] == [[10, 40], [40], [10]]
    with pytest.raises(UserError, match="share a run directory"):
        sweep(configs(lab, "checkpoint.every=1,2"))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["trainer.devices=auto"], [None]),
        (["trainer.devices=1"], ["a", "b", "c", "d", "e"]),
        (["trainer.devices=2"], ["a,b", "c,d"]),
        (["trainer.devices=2", "sweep.parallel=3"], ["a,b", "c,d", "a,b"]),
        (["trainer.devices=8"], [None]),
    ],
)
def test_jobs_side_by_side_get_their_own_gpus(lab, overrides, expected):
    found = slots([lab.config(*overrides)] * 9, list("abcde"))
    assert [slot.get("CUDA_VISIBLE_DEVICES") for slot in found] == expected


def test_failed_and_diverged_jobs_do_not_stop_the_rest_and_only_they_are_left(lab, capsys):
    grid = (*QUICK, "train.steps=8,16", "optim.lr=0.01,1e30", "recovery.max_rollbacks=0", "sweep.parallel=2")
    jobs = {(each.train.steps, each.optim.lr): Run(each.run_path) for each in configs(lab, *grid)}
    short, long = jobs[8, 0.01], jobs[16, 0.01]
    long.path.mkdir(parents=True)
    (long.path / "checkpoints").write_text("a file in the way")
    assert swept(lab, *grid) == 1
    printed = capsys.readouterr().out
    assert [printed.count(word) for word in ("  finished", "  failed", "  diverged")] == [1, 1, 2]
    assert "Error:" in (long.path / "train.log").read_text()

    (long.path / "checkpoints").unlink()
    before = (short.path / "train.log").read_text()
    assert swept(lab, *grid) == 3
    assert "Branching saved" in capsys.readouterr().out
    assert (short.path / "train.log").read_text() == before
    assert long.metrics()[:5] == short.metrics()[:5]  # timings and all, so not trained again
    assert curve(long) == curve(lab.train(*QUICK, "train.steps=16", "optim.lr=0.01", name="separate"))


def test_sigterm_saves_the_job_and_starts_no_other(lab):
    grid = (*QUICK, *ENDLESS, "seed=1,2")
    first, second = runs(lab, *grid)
    process = lab.start("-m", *grid)
    wait_until(lambda: len(first.metrics()) > 2 or process.poll() is not None)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 143, output(process)
    assert (first.summary()["status"], max(first.checkpoints())) == ("stopped", len(first.metrics()))
    assert not second.path.exists()


def test_each_job_starts_its_own_ranks_and_leaves_none(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    monkeypatch.chdir(lab.folder)
    grid = (*QUICK, "trainer.devices=2", "train.steps=4", "model.heads=2,1", "train.context=32")
    broken, sound = runs(lab, *grid)
    killing = callback("Signal", step=2, name="SIGKILL", rank=0)
    sound.path.parent.mkdir(parents=True)
    sound.path.with_name(f"{sound.path.name}.signal-2").touch()  # so only the first job is killed
    assert swept(lab, *grid, killing, "sweep.parallel=2") == 1
    assert all("2 x cpu" in (run.path / "train.log").read_text() for run in (broken, sound))
    assert (broken.summary()["status"], sound.summary()["status"]) == ("running", "finished")
    assert (broken.config().model.heads, sound.config().model.heads) == (2, 1)

    def left():
        here = [each.info for each in psutil.process_iter(["cwd", "cmdline"]) if each.info["cwd"] == str(lab.folder)]
        return [each for each in here if "--job" in each["cmdline"]]

    wait_until(lambda: not left(), 20)


def test_hydras_submitit_launcher_runs_a_chain_as_one_job(lab):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    grid = (*QUICK, "train.steps=8,16", "hydra/launcher=submitit_local")
    assert swept(lab, *grid) == 0
    assert [run.read("branch").get("step") for run in runs(lab, *grid)] == [None, 5]
    assert len(list((lab.folder / "run/.submitit").glob("[0-9]*"))) == 1
    if not shutil.which("srun"):
        with pytest.raises(UserError, match=r"launcher failed.*srun"):
            swept(lab, "hydra/launcher=submitit_slurm")
