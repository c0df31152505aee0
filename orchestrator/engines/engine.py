"""What an engine does with its workers, wherever they are."""

import itertools
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from ...protocol.compiled import Array
from ...protocol.errors import Fault
from ..batching import pack
from ..course import Course, Pairing, Slot, Transport, lanes_of
from .classroom import Classroom, Outcome

Item = TypeVar("Item")
Result = TypeVar("Result")

WIND_DOWN = 3.0  # seconds that stopped jobs have to hand in what they finished

_SLOT = np.dtype([("pairing", "i4"), ("session", "i8"), ("tag", "i8")])


class Engine:
    workers: int

    def warm_up(self, trios: int) -> None:
        """Start trios ahead of their first batch, where that pays."""

    def submit(self, job: Callable[[Classroom, Item], Result], item: Item) -> Future[Result]:
        raise NotImplementedError

    def collect(self, future: Future[Result]) -> Result:
        """The result of a job that is done."""
        return future.result()

    def check(self) -> None:
        """Called at least once a second while jobs are out. Raises if none can ever be done."""

    def stop(self) -> None:
        """Tell running jobs to end early, and the others not to start."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop, and end every trio."""
        raise NotImplementedError

    def each(
        self,
        job: Callable[[Classroom, Item], Result],
        items: Iterable[Item],
        take: Callable[[Item, Result], Item | None],
    ) -> None:
        """Run the job on each item. `take` gets each result once, and may return one more item.

        The job travels to a worker once and an item every time, so what is large and common to
        all items belongs in the job. A job may be run twice on an item, if its worker is lost.
        """
        waiting = iter(items)
        running: dict[Future[Result], Item] = {}
        done: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()

        def start(item: Item) -> None:
            future = self.submit(job, item)
            running[future] = item
            future.add_done_callback(done.put)

        try:
            while True:
                for item in itertools.islice(waiting, max(2 * self.workers - len(running), 0)):
                    start(item)
                if not running:
                    return
                self.check()
                try:
                    future = done.get(timeout=1.0)
                except queue.Empty:
                    continue
                sequel = take(running.pop(future), self.collect(future))
                if sequel is not None:
                    start(sequel)
        except BaseException:
            self.stop()
            with suppress(TimeoutError):
                for future in as_completed(running, WIND_DOWN):
                    with suppress(Exception):  # the first error is the one to tell
                        take(running[future], self.collect(future))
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

        def take_outcome(batch: Iterable[Slot], outcome: Outcome) -> None:
            take(lanes_of(list(batch)), outcome)

        self.play_and_reduce(course, slots, _unreduced, take_outcome, transport, lanes)

    def play_and_reduce(
        self,
        course: Course,
        slots: Sequence[Slot],
        reduce: Callable[[list[Slot], Outcome], Result],
        take: Callable[[Iterable[Slot], Result], None],
        transport: Transport,
        lanes: int | None,
    ) -> None:
        """`take` gets each batch, and what its worker made of the lanes and their outcome."""
        pairings = list(dict.fromkeys(slot.pairing for slot in slots))
        numbers = {pairing: number for number, pairing in enumerate(pairings)}

        def take_batch(batch: Array, played: tuple[Result, str | None]) -> None:
            result, fault = played
            take(_slots(pairings, batch), result)
            if fault is not None:
                raise Fault(fault)

        # The pairings hold the experts, so they go in the job, and batches name them by number.
        batches = (
            np.fromiter(
                ((numbers[pairing], session, tag) for pairing, session, tag in batch), _SLOT
            )
            for batch in pack(course, slots, self.workers, lanes, transport)
        )
        self.each(partial(_play, course, pairings, transport, reduce), batches, take_batch)


def _play(
    course: Course,
    pairings: list[Pairing],
    transport: Transport,
    reduce: Callable[[list[Slot], Outcome], Result],
    room: Classroom,
    batch: Array,
) -> tuple[Result, str | None]:
    slots = list(_slots(pairings, batch))
    outcome = room.play(course, slots, transport)
    return reduce(lanes_of(slots), outcome), outcome.fault


def _slots(pairings: list[Pairing], batch: Array) -> Iterator[Slot]:
    for number, session, tag in batch.tolist():
        yield Slot(pairings[number], session, tag)


def _unreduced(lanes: list[Slot], outcome: Outcome) -> Outcome:
    return outcome
