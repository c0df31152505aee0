"""Keeps batches from running at once where their programs have said that they need the room."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...agents.students.base import Needs
from ...protocol.errors import BadInput, Fault
from ..processes.cores import usable_cores, usable_memory

_running: list[Needs] = []  # of each batch in this process
_changed = threading.Condition()


@contextmanager
def admitted(needs: Needs, stopping: threading.Event) -> Iterator[None]:
    """`needs` are those of a whole batch."""
    if needs.memory > usable_memory():
        raise BadInput(
            f"the student needs {needs.memory >> 20:,} MiB of memory, and this machine has "
            f"{usable_memory() >> 20:,}"
        )
    with _changed:
        while _running and not _fit([*_running, needs]):
            if stopping.is_set():
                raise Fault("the run was stopped")
            _changed.wait(0.5)
        _running.append(needs)
    try:
        yield
    finally:
        with _changed:
            _running.remove(needs)
            _changed.notify_all()


def _fit(batches: list[Needs]) -> bool:
    """A user may ask for more workers than cores, so cores count only once a program wants more."""
    cores, memory = map(sum, zip(*batches, strict=True))
    return (cores == len(batches) or cores <= usable_cores()) and memory <= usable_memory()
