"""Gives a trio a core of its own.

Processes that take turns exchange messages several times faster on one core than on two, because
waking an idle core is slow.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def claim_core() -> Iterator[int | None]:
    """A core that no other trio on this machine holds, or None."""
    if sys.platform == "linux":
        for core in sorted(os.sched_getaffinity(0)):
            # An abstract socket name is a lock that leaves no file and ends with its process.
            with socket.socket(socket.AF_UNIX) as claim:
                try:
                    claim.bind(f"\0tutelage-core-{core}")
                except OSError:
                    continue
                yield core
                return
    yield None


def pin(pid: int, core: int | None) -> None:
    if sys.platform == "linux" and core is not None:
        os.sched_setaffinity(pid, {core})
        # Without this, each thread that wakes interrupts the one that woke it.
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
