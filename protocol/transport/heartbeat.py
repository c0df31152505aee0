"""Tells a waiting peer that this process is busy, and not stuck."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..messages import Busy
from ..support.user_code import ACTIVITY
from .connection import MAX_BUSY, POLL_SECONDS, Connection


@contextmanager
def heartbeat(connection: Connection) -> Iterator[None]:
    """Say `busy` while numba compiles or users' code gets on. A role that is stuck falls silent."""
    from numba.core import event

    owner, finished = threading.current_thread(), threading.Event()
    allowances: list[float | None] = []

    def beat() -> None:
        calls, waited = ACTIVITY.calls, 0.0
        while not finished.wait(POLL_SECONDS):
            with ACTIVITY.lock:  # with an allowance, the owner is away from the socket
                waited = waited + POLL_SECONDS if ACTIVITY.calls == calls else 0.0
                calls = ACTIVITY.calls
                if ACTIVITY.allowance is not None and waited <= ACTIVITY.allowance:
                    connection.offer(Busy(0))

    class Compiling(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if threading.current_thread() is owner and os.getpid() == pid:
                if ACTIVITY.allowance is None:
                    connection.offer(Busy(0))
                allowances.append(ACTIVITY.allow(MAX_BUSY))

        def on_end(self, _: Any) -> None:
            if threading.current_thread() is owner and os.getpid() == pid:
                ACTIVITY.allow(allowances.pop())

    pid, beating = os.getpid(), threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        with event.install_listener("numba:compiler_lock", Compiling()):
            yield
    finally:
        finished.set()
        beating.join()
