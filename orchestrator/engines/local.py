"""Workers on this machine. Threads suffice: each only waits for its trio or runs compiled code."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from .classroom import Classroom, Venue
from .engine import Engine, Item, Result


class LocalEngine(Engine):
    def __init__(self, workers: int, venue: Venue, count_episodes: Callable[[int], None]) -> None:
        self.workers = workers
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(workers)
        self._free: queue.LifoQueue[Classroom] = queue.LifoQueue()
        for _ in range(workers):
            self._free.put(Classroom(venue, count_episodes, self._stopping))

    def warm_up(self, trios: int) -> None:
        for room in self._free.queue[::-1][:trios]:
            room.warm_up()

    def submit(self, job: Callable[[Classroom, Item], Result], item: Item) -> Future[Result]:
        def in_a_classroom() -> Result:
            room = self._free.get_nowait()
            try:
                return job(room, item)
            finally:
                if self._stopping.is_set():
                    room.close()
                self._free.put(room)

        return self._threads.submit(in_a_classroom)

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)
        while not self._free.empty():
            self._free.get_nowait().close()
