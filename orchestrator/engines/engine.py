"""What an engine does with its workers, wherever they are."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ..batching import Course, Slot, Transport, lanes_of, pack
from .classroom import Classroom, Outcome

Item = TypeVar("Item")
Result = TypeVar("Result")

WIND_DOWN = 3.0  # seconds that stopped jobs have to hand in what they finished


class Engine:
    workers: int

    def submit(self, job: Callable[[Classroom, Item], Result], item: Item) -> Future[Result]:
        raise NotImplementedError

    def stop(self) -> None:
        """Tell running jobs to end early."""
        raise NotImplementedError

    def each(
        self,
        job: Callable[[Classroom, Item], Result],
        items: Iterable[Item],
        take: Callable[[Item, Result], Item | None],
    ) -> None:
        """Run the job on each item. `take` gets each result, and may return one more item."""
        waiting = iter(items)
        running: dict[Future[Result], Item] = {}
        try:
            while True:
                for item in itertools.islice(waiting, 2 * self.workers - len(running)):
                    running[self.submit(job, item)] = item
                if not running:
                    return
                for future in wait(running, 1.0, FIRST_COMPLETED).done:
                    sequel = take(running.pop(future), future.result())
                    if sequel is not None:
                        running[self.submit(job, sequel)] = sequel
        except BaseException:
            self.stop()
            for future in wait([f for f in running if not f.cancel()], WIND_DOWN).done:
                with suppress(Exception):  # the first error is the one to tell
                    take(running[future], future.result())
            raise

    def play(
        self,
        course: Course,
        slots: Sequence[Slot],
        take: Callable[[list[Slot], Outcome], None],
        transport: Transport = "fused",
        lanes: int | None = None,
    ) -> None:
        """Play the slots. `take` gets each batch's lanes and outcome, even one cut short."""

        def take_batch(batch: list[Slot], outcome: Outcome) -> None:
            take(lanes_of(batch), outcome)
            outcome.whole()

        batches = pack(course, slots, self.workers, lanes, transport)
        self.each(partial(_play, course, transport), batches, take_batch)


def _play(course: Course, transport: Transport, room: Classroom, slots: list[Slot]) -> Outcome:
    return room.play(course, slots, transport)
