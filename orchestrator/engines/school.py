"""The classrooms of one process, lent to its threads one job at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ...protocol.errors import Fault
from .classroom import Classroom
from .trio import Venue


class School:
    def __init__(
        self,
        venue: Venue,
        count_episodes: Callable[[int], None],
        kind: Callable[[Venue, Callable[[int], None], threading.Event], Classroom] = Classroom,
    ) -> None:
        self.stopping = threading.Event()
        self._new_room = partial(kind, venue, count_episodes, self.stopping)
        self._free: list[Classroom] = []
        self._lock = threading.Lock()

    def warm_up(self, trios: int) -> None:
        for _ in range(trios):
            self._free.append(self._new_room())
            self._free[-1].warm_up()

    @contextmanager
    def lend(self) -> Iterator[Classroom]:
        """The room that was used last, since its trio is likely to be running still."""
        with self._lock:
            if self.stopping.is_set():
                raise Fault("the run was stopped")
            room = self._free.pop() if self._free else self._new_room()
        try:
            yield room
        finally:
            with self._lock:
                self._free.append(room)
            if self.stopping.is_set():
                self.close()

    def close(self) -> None:
        """End every trio: those that are idle now, and the others as their jobs stop."""
        with self._lock:
            self.stopping.set()
            while self._free:
                self._free.pop().close()
