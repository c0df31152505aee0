"""The life of a role that is a process of its own."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import BadInput, Fault
from .line import PULSE, Context
from .link import IDLE, MOST_BUSY, Link
from .messages import Busy, Error

ENDPOINT = "TUTELAGE_ENDPOINT"
"""The environment variable that tells an agent where to connect."""


def load_numba() -> None:
    """A process of ours calls this before it imports any kernels, or scipy."""
    # numba imports all of scipy.linalg to look for a BLAS that no kernel uses, and the collector
    # finds nothing among modules. Together they would be a third of a role's start-up.
    gc.disable()
    sys.modules["scipy"] = None  # type: ignore[assignment]
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    del sys.modules["scipy"]
    gc.freeze()
    gc.set_threshold(100_000)  # at the usual 700, each tick of a Python task would set it off
    gc.enable()


@contextmanager
def as_started_agent() -> Iterator[Link]:
    """The link to the environment, for an agent that Tutelage started."""
    if ENDPOINT not in os.environ:
        sys.exit(
            f"{ENDPOINT} is not set. Tutelage starts this program: name it as the `command` of "
            "an external agent in an experiment, or give it to `tutelage check`."
        )
    link = Link("environment", IDLE)
    link.connect(os.environ[ENDPOINT])
    try:
        with answering_to(link):
            yield link
    except (BadInput, Fault):
        sys.exit(1)  # the environment has been told why


@contextmanager
def answering_to(link: Link) -> Iterator[None]:
    """Tell the peer whenever this process compiles, and why it gives up if it does."""
    try:
        with excusing_compiles(link):
            yield
    except (BadInput, Fault) as error:
        link.offer(Error(0, str(error)))
        raise
    finally:
        hang_up(link)


def hang_up(*links: Link) -> None:
    """Close the last links of this process, and let their last messages leave."""
    for link in links:
        link.close()
    Context.instance().destroy(linger=500)


@contextmanager
def excusing_compiles(link: Link) -> Iterator[None]:
    """Say `busy` while numba works, and only then: a role that is stuck elsewhere falls silent."""
    from numba.core import event

    owner, depth, finished = threading.current_thread(), 0, threading.Event()

    def pulse() -> None:  # the owner is inside numba, so the socket is free
        for _ in range(round(MOST_BUSY / PULSE)):
            if finished.wait(PULSE):
                return
            link.offer(Busy(0))

    class Excuse(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            nonlocal depth
            if threading.current_thread() is owner and (depth := depth + 1) == 1:
                link.offer(Busy(0))
                finished.clear()
                self.pulsing = threading.Thread(target=pulse, daemon=True)
                self.pulsing.start()

        def on_end(self, _: Any) -> None:
            nonlocal depth
            if threading.current_thread() is owner and (depth := depth - 1) == 0:
                finished.set()
                self.pulsing.join()

    with event.install_listener("numba:compiler_lock", Excuse()):
        yield
