"""The commands as a user meets them."""

import os
import pkgutil
import pty
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from runs import ROOT, vintagelm, wait_until
from vintagelm import api, cli

COMMANDS = [module.name for module in pkgutil.iter_modules(cli.__path__) if not module.name.startswith("_")]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example_and_imports_nothing_heavy(command):
    done = vintagelm(*command.split(), "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "example:" in done.stdout
    assert command or "quickstart" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "lightning", "hydra", "pyarrow", "scipy", "transformers"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    {
        "train experiment=books data.path=nowhere": "nowhere",
        "train experiment=books data.path=small.txt": "too few for one sequence",
        "train experiment=books": "data.path",
        "train experiment=quickstart optim.rl=1": "Did you mean optim.lr?",
        "train experiment=quickstart model.heads=3": "does not divide",
        "prepare experiment=quickstart tokenizer.path=small.txt": "not a tokenizer.json",
        "train quickstart": "not of the form KEY=VALUE",
        "sample runs": "runs",
    }.items(),
)
def test_bad_input_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "small.txt").write_text("It was a dark and stormy night.")
    done = vintagelm(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: ") and message in done.stderr.splitlines()[-1]


def test_the_python_interface_agrees_with_the_command(finished_run):
    samples = api.load(finished_run.path).sample("The class", tokens=20, samples=2, seed=3)
    done = vintagelm("sample", finished_run.path, "--prompt", "The class", "--tokens", 20, "--samples", 2, "--seed", 3)
    assert done.stdout == f"The class{samples[0]}\n\n-----\n\nThe class{samples[1]}\n"
    assert samples[0] != samples[1]
    assert api.curve(finished_run.path)[-1]["val_loss"] == finished_run.summary()["val_loss"]
    with pytest.raises(api.UserError, match="not a run directory"):
        api.curve(finished_run.path / "snapshots")


def test_sampling_does_not_import_the_compiler(finished_run):
    done = vintagelm("sample", finished_run.path, "--tokens", 2, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and " torch.nn\n" in done.stderr
    assert "torch._dynamo" not in done.stderr


def test_a_wheel_trains_elsewhere_with_the_users_own_config(tmp_path):
    source = tmp_path / "source"
    for folder in ("src", "conf", "callbacks", "data_modules"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--quiet", source]
    subprocess.run(build, cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    for folder, place in {"src/vintagelm": "", "conf": "conf", "callbacks": "callbacks"}.items():
        files = [path for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc"]
        packed = tmp_path / "site" / "vintagelm" / place
        assert [path for path in files if not (packed / path.relative_to(ROOT / folder)).exists()] == []

    (tmp_path / "mine" / "experiment").mkdir(parents=True)
    own = "# @package _global_\ndefaults: [quickstart]\ntrain: {epochs: null, steps: 3}\nsample_prompt: Mine\n"
    (tmp_path / "mine" / "experiment" / "short.yaml").write_text(own)
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = subprocess.check_output(
        [sys.executable, "-c", "import vintagelm.conf as c; print(c.__file__)"], **installed
    )
    assert Path(where.decode()).is_relative_to(tmp_path)
    done = vintagelm("train", "--config-dir", "mine", "experiment=short", **installed)
    assert done.returncode == 0, done.stderr
    assert "3 steps" in done.stdout and "\nMine" in done.stdout and "vintagelm sample runs/short" in done.stdout
    assert "leaked" not in done.stderr  # as Triton's bindings complain when an exit skips the collector


def test_the_entry_point_passes_signals_on_and_knows_when_it_is_done(lab):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    hooks = {"WHEN_DONE": "echo done >> stopped-pod", "WHEN_TIME_IS_UP": "echo time >> stopped-pod"}
    options = {"cwd": lab.folder, "env": os.environ | hooks | {"PATH": path}}
    command = [ROOT / "scripts" / "entrypoint", *lab.arguments("train.steps=100", "snapshots.every=null")]
    container = subprocess.Popen(command, start_new_session=True, **options)
    lab.processes.append(container)
    wait_until(lab.run().metrics)
    container.send_signal(signal.SIGTERM)
    assert container.wait(120) == 143
    assert lab.run().summary()["status"] == "stopped"
    assert not (lab.folder / "stopped-pod").exists()
    assert subprocess.run([*command, "train.max_hours=1e-9"], **options).returncode == 143
    for _ in range(2):
        subprocess.run(command, check=True, **options)
    assert [event["kind"] for event in lab.run().events()].count("resume") == 2
    assert (lab.folder / "stopped-pod").read_text() == "time\ndone\ndone\n"


@pytest.mark.parametrize(("program", "advice"), [("python", "PYTHON=python3.15"), (".venv/bin/python", "Delete")])
def test_setup_refuses_an_older_python_and_changes_nothing(tmp_path, program, advice):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    older = tmp_path / program
    older.parent.mkdir(parents=True, exist_ok=True)
    older.write_text(f"#!{sys.executable}\nimport sys\nsys.version_info = 3, 14, 8\nexec(sys.argv[2])")
    older.chmod(0o755)
    older.with_name("pip").symlink_to(older)
    before = set(tmp_path.rglob("*"))
    environment = os.environ | {"PYTHON": str(tmp_path / "python")}
    done = subprocess.run([tmp_path / "scripts/setup"], env=environment, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert advice in done.stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_terminal_shows_a_bar_even_when_it_has_no_size(lab):
    screen, terminal = pty.openpty()
    command = [sys.executable, ROOT / "train.py", *lab.arguments("train.steps=2", "callbacks.dynamics=null")]
    subprocess.run(command, stdout=terminal, stderr=terminal, cwd=lab.folder, check=True, timeout=300)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends a terminal's output with EIO
        while block := file.read(4096):
            shown += block
    assert re.search(rb"100%\|.*\| step 2/2, loss [\d.]+, [\d,]+ tokens/s, 00:00 left", shown)
