"""This process's place among the ranks, known before Lightning is imported."""

import os
import threading
import time

PARENT = "VINTAGELM_FIRST_RANK_PID"


def is_first_rank() -> bool:
    """torchrun sets RANK, SLURM sets SLURM_PROCID, and Lightning's own launcher sets the other two."""
    names = ["RANK"] if "RANK" in os.environ else ["SLURM_PROCID", "LOCAL_RANK", "NODE_RANK"]
    return all(int(os.environ.get(name, 0)) == 0 for name in names)


def tie_ranks_to_first() -> None:
    """Ranks that Lightning starts end with the one that started them, even while they still wait to connect."""
    if is_first_rank():
        os.environ[PARENT] = str(os.getpid())
    elif PARENT in os.environ and "LOCAL_RANK" in os.environ and "RANK" not in os.environ:  # only those
        threading.Thread(target=_exit_when_orphaned, args=[int(os.environ[PARENT])], daemon=True).start()


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
