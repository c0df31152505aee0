"""Workers on a Dask cluster. Each of a worker's threads plays in a trio on that machine.

Dask places the jobs, and runs again those of a worker that is lost. A result is taken once however
often its job ran, and only the orchestrator writes to the run's folder.
"""

import asyncio
import pkgutil
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import dask.config
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.protocol.serialize import to_serialize

from ...protocol.errors import BadInput, Fault
from ...protocol.support import release
from ..execution.engine import WIND_DOWN, Engine
from ..execution.trio import LaunchOptions
from ..execution.worker import Worker
from ..progress import ProgressBar
from .plugins import CleanupPlugin, RunPlugin, missing_on_worker, name_of, remove_run, work
from .preflight import Requirements

RESULTS_HELD = 8  # the others wait on their workers, however many end at once
COUNT_EVERY = 2.0  # seconds between counts of the workers
REPORTS_A_SECOND = 50  # of progress, from all workers together
LEAST_TO_ANSWER = 30.0  # seconds, since a scheduler may be busy importing us
MAX_NAMED = 10
DEMAND = "tutelage-demand"  # names the tasks that only ask for workers


class ClusterEngine(Engine):
    def __init__(self, client: Client, patience: float, progress: ProgressBar) -> None:
        """`patience` is how long to wait for workers, or for the scheduler to answer."""
        if not isinstance(client, Client) or client.asynchronous:
            raise BadInput(f"client = {client!r:.60}: expected a blocking distributed.Client")
        self._client: Any = client
        self._patience, self._progress = patience, progress
        self._to_answer = max(patience, LEAST_TO_ANSWER)
        self._run = f"tutelage-{uuid.uuid4().hex}"
        self._job: tuple[object, str] = None, ""  # the latest that the scheduler has, and its key
        self._out: set[Future[Any]] = set()
        self._held = asyncio.Semaphore(RESULTS_HELD)
        self._counted = self._had_workers = time.monotonic()
        self._open = False

    def open(self, launch: LaunchOptions, requirements: Requirements, workers: int) -> None:
        """Wait for so many workers, and refuse a cluster that cannot play the experiment."""
        client = self._client
        self._await_workers(workers)
        self._refuse(self._other_releases())

        self._open = True
        self._ask(client.register_plugin, CleanupPlugin(self._run, client.id))
        client.subscribe_topic(self._run, lambda event: self._progress.advance(event[1]))
        every = max(self.workers / REPORTS_A_SECOND, 0.25)
        plugin = RunPlugin(self._run, launch, requirements, self._to_answer, every)
        try:
            self._ask(client.register_plugin, plugin)
        except Fault:  # as when a worker dies just then
            self._ask(client.register_plugin, plugin)
        self._refuse(self._ask(client.run, missing_on_worker, self._run, on_error="ignore"))

    def submit[Item, Result](
        self, job: Callable[[Worker, Item], Result], item: Item
    ) -> Future[Result]:
        if not self._out:  # an adaptive cluster rightly has no workers while it has no jobs
            self._had_workers = time.monotonic()
        if job is not self._job[0]:
            self._job = job, uuid.uuid4().hex
            sealed = to_serialize(job)  # type: ignore[no-untyped-call]
            self._ask(self._client.set_metadata, [self._run, self._job[1]], sealed)
        # Inside a partial, the item is not searched for Dask's keys.
        task = partial(work, self._run, self._job[1], item)
        with self._reaching():
            remote = self._client.submit(task, key=f"tutelage-{uuid.uuid4().hex}")
        loop = self._client.loop.asyncio_loop
        future = asyncio.run_coroutine_threadsafe(self._fetch(remote), loop)
        self._out.add(future)
        return future

    def collect[Result](self, future: Future[Result]) -> Result:
        self._out.discard(future)
        self._client.loop.add_callback(self._held.release)
        if isinstance(result := future.result(), BadInput | Fault):
            raise result
        return result

    def check(self) -> None:
        if time.monotonic() - self._counted < COUNT_EVERY:
            return
        if not self._count() and self._counted - self._had_workers > self._patience:
            raise Fault(f"the cluster has had no workers for {self._patience:g} s (--wait)")

    def stop(self) -> None:
        if self._open:
            self._open = False
            with suppress(Fault):  # then the clean-up plugin sees to it, or the workers end
                self._ask(self._client.run_on_scheduler, remove_run, self._run, within=WIND_DOWN)

    def close(self) -> None:
        self.stop()
        for future in self._out:
            future.cancel()

    async def _fetch(self, remote: Any) -> Any:
        try:
            await remote.exception()  # waits until it is done, and fetches nothing
            await self._held.acquire()
            with self._reaching():
                return await remote
        finally:
            remote.release()

    def _count(self) -> int:
        """The threads of all workers, which may come and go."""
        threads: int = sum(self._ask(self._client.nthreads).values())
        self.workers, self._counted = max(threads, 1), time.monotonic()
        self._had_workers = self._counted if threads else self._had_workers
        return threads

    def _await_workers(self, workers: int) -> None:
        deadline = time.monotonic() + self._patience
        if self._count() >= workers:
            return
        self._progress.say(f"Waiting up to {self._patience:g} s for workers")
        with self._demanding(workers):
            while (present := self._count()) < workers:
                if time.monotonic() > deadline:
                    waited = f"{self._patience:g} s (--wait)"
                    raise Fault(f"{present} of {workers} workers came in {waited}")
                time.sleep(0.2)

    @contextmanager
    def _demanding(self, threads: int) -> Iterator[None]:
        """An adaptive cluster starts workers only for tasks that wait.

        These tasks need a resource that no worker has, and are said to be long, so that the
        cluster wants a thread for each of them.
        """
        duration = {f"distributed.scheduler.default-task-durations.{DEMAND}": "365d"}
        self._ask(self._client.run_on_scheduler, dask.config.set, duration)
        keys = [f"{DEMAND}-{number}-{self._run}" for number in range(threads)]
        with self._reaching():
            tasks = self._client.map(abs, range(threads), key=keys, resources={DEMAND: 1})
        try:
            yield
        finally:
            for task in tasks:
                task.release()

    def _other_releases(self) -> dict[str, str | None]:
        """Asked with the standard library alone, which a machine without Tutelage has too."""
        question = pkgutil.resolve_name, f"{release.__name__}:RELEASE"
        answers = self._ask(self._client.run, *question, on_error="return")
        try:
            answers["the scheduler"] = self._ask(self._client.run_on_scheduler, *question)
        except ImportError as error:
            answers["the scheduler"] = error
        return {
            address: release.mismatch(release.RELEASE, found if isinstance(found, str) else None)
            for address, found in answers.items()
            if not isinstance(found, OSError)  # it has just died
        }

    def _refuse(self, missing: dict[str, str | None]) -> None:
        if not (unfit := sorted(address for address in missing if missing[address])):
            return
        workers = self._ask(self._client.scheduler.identity, n_workers=-1)["workers"]
        names = {address: name_of(about["name"], address) for address, about in workers.items()}
        named = [f"{names.get(address, address)} {missing[address]}" for address in unfit]
        more = f"; and {len(named) - MAX_NAMED} more" * (len(named) > MAX_NAMED)
        raise BadInput(f"the cluster cannot play this: {'; '.join(named[:MAX_NAMED])}{more}")

    def _ask(self, method: Any, *arguments: Any, within: float = 0, **options: Any) -> Any:
        """Call one of the client's methods, which have no deadlines of their own."""

        async def call() -> Any:
            return await method(*arguments, **options)

        with self._reaching():
            if self._client.status != "running":
                raise ConnectionError
            return self._client.sync(call, callback_timeout=within or self._to_answer)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            last = name_of(error.last_worker.name, error.last_worker.address)
            raise Fault(f"one job was on several workers as they died, last {last}") from None
        except TimeoutError:
            raise Fault(f"the cluster did not answer in {self._to_answer:g} s (--wait)") from None
        except OSError, CancelledError, ClosedClientError:
            raise Fault("lost the connection to the cluster; the same command resumes") from None
