"""Is this machine ready? Each check says what it found, or raises a UserError that holds the fix."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

from vintagelm.errors import UserError, require
from vintagelm.training.hardware import best_device, compute_dtype

OLDEST_DRIVER = {"12": 525, "13": 580}  # by the major version of torch's CUDA build
SHARED_MEMORY_BYTES = 2**30
ALL_REDUCE_SECONDS = 60


def driver() -> str:
    if not shutil.which("nvidia-smi"):
        return f"no NVIDIA driver, so torch {torch.__version__} will train on: {best_device()}"
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap,name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    cards = re.findall(r"^(\d+)\.[\d.]+, (\d+)\.(\d+), (.+)$", answer.stdout, re.MULTILINE)
    require(cards, "nvidia-smi sees no GPU. Start the container with `--gpus all`, or rent another host.")
    reinstall = "Install the build from PyPI, which is for CUDA 13: pip install --force-reinstall 'torch>=2.11'"
    build = torch.version.cuda
    require(build, f"torch {torch.__version__} was built without CUDA. {reinstall}")
    needed = OLDEST_DRIVER.get(str(build).split(".")[0], 0)
    kernels = [divmod(int(each), 10) for each in re.findall(r"sm_(\d+)", torch._C._cuda_getArchFlags() or "")]
    for version, major, minor, name in cards:
        require(
            int(version) >= needed,
            f"Driver {version} is too old for torch's CUDA {build}. Rent a host with driver {needed} or later.",
        )
        # A kernel also runs on later cards of its own generation.
        runs = any(built[0] == int(major) and built[1] <= int(minor) for built in kernels)
        require(runs, f"torch {torch.__version__} has no kernels for the {name} (sm_{major}{minor}). {reinstall}")
    require(torch.cuda.is_available(), "torch cannot open the GPU. Check CUDA_VISIBLE_DEVICES, or restart the pod.")
    return f"{len(cards)} x {cards[0][3]}, driver {cards[0][0]}, torch {torch.__version__} for CUDA {build}"


def kernel() -> str:
    device = best_device()
    values = torch.randn(1, 2, 128, 64, generator=torch.Generator().manual_seed(0))

    def attend(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True) @ x.mT

    try:
        found = attend(values.to(device, torch.bfloat16)).float().cpu()
    except RuntimeError as error:
        raise UserError(f"bf16 fails on {device}: {_first_line(error)} Train with precision=fp32.") from error
    close = (found - attend(values)).norm() < 0.05 * found.norm()
    require(close, f"bf16 gives wrong results on {device}. The device may be faulty: rent another.")
    native = compute_dtype("auto", device) == torch.bfloat16
    return f"right on {device}" + ("" if native else ", but not native here, so training uses fp32")


def compiling() -> str:
    values = torch.arange(64.0, device=best_device())
    try:
        right = torch.compile(lambda x: (x * x).sum(), backend="inductor")(values).item() == 85_344
    except Exception as error:  # Inductor's failures have no common base
        raise UserError(
            f"{_first_line(error)} Training would go on uncompiled, and slower. "
            "Install a compiler and Python's headers: apt install g++ python3-dev"
        ) from error
    require(right, "Compiled code gives a wrong result. Train with compile=false.")
    return "torch.compile works"


def all_reduce(ranks: int | None = None, seconds: float = ALL_REDUCE_SECONDS) -> str:
    ranks = torch.cuda.device_count() if ranks is None else ranks
    if ranks < 2:
        return "not needed without several GPUs"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __name__, f"{folder}/store", str(ranks)]
        processes = [subprocess.Popen([*command, str(rank)]) for rank in range(ranks)]
        try:
            worked = not any(process.wait(seconds) for process in processes)
        except subprocess.TimeoutExpired:
            worked = False
        finally:
            for process in processes:
                process.kill()
                process.wait()
    require(worked, "The GPUs cannot exchange data. Try NCCL_P2P_DISABLE=1, and check the shared memory below.")
    return f"{ranks} ranks agree"


def _all_reduce_rank(store: str, ranks: int, rank: int) -> None:
    device = torch.device("cuda", rank) if torch.cuda.is_available() else torch.device("cpu")
    backend, timeout = dist.get_default_backend_for_device(device), timedelta(seconds=ALL_REDUCE_SECONDS)
    dist.init_process_group(backend, f"file://{store}", timeout, ranks, rank)
    values = torch.ones(2**22, device=device)
    dist.all_reduce(values)
    right = bool((values == ranks).all())
    dist.destroy_process_group()
    sys.exit(not right)


def shared_memory() -> str:
    if not Path("/dev/shm").is_dir():
        return "this system has no /dev/shm"
    size = shutil.disk_usage("/dev/shm").total
    require(
        size >= SHARED_MEMORY_BYTES or torch.cuda.device_count() < 2,
        f"/dev/shm has only {size >> 20} MiB, and several GPUs talk through it. Start with `--shm-size 8g`.",
    )
    return f"{size >> 20:,} MiB"


def disk(folder: Path, gigabytes: float) -> str:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(2**20))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}. Work on the volume, or fix its owner.") from error
    free = shutil.disk_usage(folder).free / 1e9
    require(free >= gigabytes, f"{folder} has only {free:,.1f} GB free. `vintagelm plan` says what a run needs.")
    return f"{folder} is writable, with {free:,.0f} GB free"


def weights_and_biases() -> str:
    import wandb

    os.environ["WANDB_SILENT"] = "true"
    try:
        known = wandb.login(prompt=False, verify=True)
    except wandb.errors.Error as error:
        raise UserError(f"{_first_line(error)} Check WANDB_API_KEY, or run `wandb login --relogin`.") from error
    return "the key is accepted" if known else "no key, so logger=wandb logs offline; set WANDB_API_KEY to go online"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."


def examine(folder: Path, gigabytes: float) -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and what it found."""
    checks: dict[str, Callable[[], str]] = {
        "driver": driver,
        "bf16": kernel,
        "compiling": compiling,
        "all-reduce": all_reduce,
        "shared memory": shared_memory,
        "disk": partial(disk, folder, gigabytes),
        "W&B": weights_and_biases,
    }
    for name, check in checks.items():
        try:
            yield name, True, check()
        except (UserError, subprocess.TimeoutExpired) as error:
            yield name, False, str(error)


if __name__ == "__main__":
    _all_reduce_rank(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
