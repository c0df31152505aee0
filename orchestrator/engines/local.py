"""Workers on this machine. Threads suffice: each only waits for its trio or runs compiled code."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from .classroom import Classroom
from .engine import Engine, Item, Result
from .school import School
from .trio import Venue


class LocalEngine(Engine):
    def __init__(self, workers: int, venue: Venue, count_episodes: Callable[[int], None]) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._school = School(venue, count_episodes)

    def warm_up(self, trios: int) -> None:
        self._school.warm_up(min(trios, self.workers))

    def submit(self, job: Callable[[Classroom, Item], Result], item: Item) -> Future[Result]:
        def in_a_classroom() -> Result:
            with self._school.lend() as room:
                return job(room, item)

        return self._threads.submit(in_a_classroom)

    def stop(self) -> None:
        self._school.stopping.set()

    def close(self) -> None:
        self._school.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
