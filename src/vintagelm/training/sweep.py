"""Several jobs, one after another, each in a process of its own so that it can start its own ranks."""

import json
import logging
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from vintagelm.errors import require
from vintagelm.training.config import Config
from vintagelm.training.run import Run

log = logging.getLogger(__name__)


def sweep(configs: list[Config]) -> int:
    """The exit status: 0 only if every job has finished. A job that fails does not stop the rest."""
    require(
        len({config.run_path for config in configs}) == len(configs),
        "Several jobs of this sweep would share a run directory. Leave out run_dir, and sweep only over settings "
        "that change the result.",
    )
    stopping, job = False, None

    def pass_on(number: int, _: object) -> None:
        nonlocal stopping
        stopping = True
        if job:
            job.send_signal(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, pass_on)

    statuses = []
    for index, config in enumerate(configs, 1):
        if stopping:
            break
        log.info("\nJob %d of %d: %s", index, len(configs), config.run_path)
        with tempfile.TemporaryDirectory() as folder:
            values = config.plain() | {"hydra": {"output_subdir": None, "run": {"dir": "."}}}
            Path(folder, "job.yaml").write_text(json.dumps(values, ensure_ascii=False), encoding="utf-8")
            command = [sys.executable, "-m", "vintagelm", "train", "--config-dir", folder, "--config-name", "job"]
            job = subprocess.Popen(command)
            statuses.append(job.wait())

    for config, status in zip(configs, statuses, strict=False):
        summary = Run(config.run_path).summary()
        outcome = f"val_loss {summary['val_loss']:.4f}" if status == 0 else f"failed with exit status {status}"
        print(f"{config.run_path}  {outcome}")
    return 143 if stopping else int(any(statuses))
