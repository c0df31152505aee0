"""Tells a waiting peer that this process is busy, and not stuck."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..messages import Busy
from .connection import MAX_BUSY, POLL_SECONDS, Connection


@contextmanager
def heartbeat_while_compiling(connection: Connection) -> Iterator[None]:
    """Say `busy` while numba works, and only then: a role that is stuck elsewhere falls silent."""
    from numba.core import event

    owner, depth, finished = threading.current_thread(), 0, threading.Event()

    def beat() -> None:  # the owner is inside numba, so the socket is free
        for _ in range(round(MAX_BUSY / POLL_SECONDS)):
            if finished.wait(POLL_SECONDS):
                return
            connection.offer(Busy(0))

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            nonlocal depth
            if threading.current_thread() is owner and (depth := depth + 1) == 1:
                connection.offer(Busy(0))
                finished.clear()
                self.beating = threading.Thread(target=beat, daemon=True)
                self.beating.start()

        def on_end(self, _: Any) -> None:
            nonlocal depth
            if threading.current_thread() is owner and (depth := depth - 1) == 0:
                finished.set()
                self.beating.join()

    with event.install_listener("numba:compiler_lock", Listener()):
        yield
