"""The signals that ask a run or a sweep to save and stop."""

import signal
from contextlib import ExitStack

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1  # SLURM can send the last ahead of a time limit


def request_stop_on_signal(requests: set[str]) -> ExitStack:
    """From now on, each adds `stop` to `requests`. Closing the result puts the earlier handlers back."""
    earlier = ExitStack()
    for number in STOP_SIGNALS:
        earlier.callback(signal.signal, number, signal.signal(number, lambda *_: requests.add("stop")))
    return earlier
