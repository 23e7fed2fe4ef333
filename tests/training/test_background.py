"""The background writer."""

import threading
from pathlib import Path

from runs import wait_until
from vintagelm.training.background import BackgroundWriter


def test_writes_land_in_order_and_leave_no_thread_behind():
    writer, release, threads, written = BackgroundWriter(), threading.Event(), [], []

    def write(name):
        threads.append(threading.current_thread())
        written.append(name)

    writer.submit(Path("slow"), lambda: release.wait(60) and write("slow"))
    writer.submit(Path("quick"), lambda: write("quick"))
    release.set()
    writer.wait()
    assert written == ["slow", "quick"]
    wait_until(lambda: not any(each.is_alive() for each in threads), seconds=60)
