"""An engine spreads jobs over workers. The one here has its workers on this machine."""

import itertools
import queue
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from typing import Any

from ...protocol.errors import Fault
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import Note
from .batching import Packing, Transport, pack
from .outcome import Outcome
from .pairings import Programs, SessionConfig, SessionSet, refs_in
from .trio import LaunchOptions
from .worker import Worker, WorkerPool

WIND_DOWN = 3.0  # seconds that stopped jobs have to hand in what they finished


class Engine:
    workers: int
    on_notes: Callable[[list[Note]], None]  # hears what a job read, before its result is taken

    def warm_up(self, trios: int) -> None:
        """Start trios ahead of their first batch, where that pays."""

    def submit[Item, Result](
        self, job: Callable[[Worker, Item], Result], item: Item
    ) -> Future[Result]:
        raise NotImplementedError

    def collect[Result](self, future: Future[Result]) -> Result:
        """The result of a job that is done."""
        return future.result()

    def check(self) -> None:
        """Called at least once a second while jobs are out. Raises if none can ever be done."""

    def stop(self) -> None:
        """Tell running jobs to end early, and the others not to start."""
        raise NotImplementedError

    def each[Item, Result](
        self,
        job: Callable[[Worker, Item], Result],
        items: Iterable[Item],
        take: Callable[[Item, Result], Item | None],
    ) -> None:
        """Run the job on each item. `take` gets each result once, and may return one more item.

        The job travels to a worker once and an item every time, so what is large and common to
        all items belongs in the job. A job may be run twice on an item, if its worker is lost.
        """
        waiting = iter(items)
        running: dict[Future[Any], Item] = {}
        done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        noting = partial(_noting, job)

        def finish(future: Future[Any]) -> Item | None:
            item, (result, notes) = running.pop(future), self.collect(future)
            self.on_notes(notes)
            return take(item, result)

        def start(item: Item) -> None:
            future = self.submit(noting, item)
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
                if (sequel := finish(future)) is not None:
                    start(sequel)
        except BaseException:
            self.stop()
            with suppress(TimeoutError):
                for future in as_completed(running, WIND_DOWN):
                    with suppress(Exception):  # the first error is the one to tell
                        finish(future)
            raise

    def play[Result](
        self,
        config: SessionConfig,
        sets: Sequence[SessionSet],
        packing: Packing,
        reduce: Callable[[Outcome], Result],
        take: Callable[[Result], object],
    ) -> None:
        """Play sessions. A worker reduces each batch's outcome, even if cut short, for `take`."""

        def take_batch(_: object, played: tuple[Result, Fault | None]) -> None:
            result, fault = played
            take(result)
            if fault is not None:
                raise fault

        # The pairings hold the experts, so they go in the job, and the sessions in the batches.
        common = [own._replace(sessions=own.sessions[:0]) for own in sets]
        batches = pack(config, sets, packing, self.workers, self._max_lanes)
        self.each(partial(_play, config, common, reduce), batches, take_batch)

    def _max_lanes(self, programs: Programs) -> dict[str, int]:
        limits: dict[str, int] = {}
        self.each(Worker.max_lanes, [programs], lambda _, found: limits.update(found))
        return limits


def _noting[Item, Result](
    job: Callable[[Worker, Item], Result], worker: Worker, item: Item
) -> tuple[Result, list[Note]]:
    return job(worker, item), worker.take_notes()


def _play[Result](
    config: SessionConfig,
    sets: list[SessionSet],
    reduce: Callable[[Outcome], Result],
    worker: Worker,
    batch: tuple[Array, Transport],
) -> tuple[Result, Fault | None]:
    outcome = worker.play(config, refs_in(sets, batch[0]), batch[1])
    return reduce(outcome), outcome.fault


class LocalEngine(Engine):
    """Threads suffice, since each only waits for its trio or runs compiled code."""

    def __init__(
        self, workers: int, launch: LaunchOptions, count_played: Callable[[int], None]
    ) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._pool = WorkerPool(launch, count_played)

    def warm_up(self, trios: int) -> None:
        self._pool.warm_up(min(trios, self.workers))

    def submit[Item, Result](
        self, job: Callable[[Worker, Item], Result], item: Item
    ) -> Future[Result]:
        def on_a_worker() -> Result:
            with self._pool.lend() as worker:
                return job(worker, item)

        return self._threads.submit(on_a_worker)

    def stop(self) -> None:
        self._pool.stopping.set()

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
