"""A run's side of a Dask worker, and the plugin that clears a run off the cluster."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import distributed
from distributed import Reschedule, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker
from distributed.core import Status
from distributed.utils import sync

from ...protocol.errors import BadInput, Fault
from ..execution.trio import LaunchOptions
from ..execution.worker import Worker, WorkerPool
from .preflight import Requirements

GRACE = 1.0  # seconds

Job = Callable[[Worker, Any], Any]


def work(run: str, job: str, item: object) -> object:
    """The task that Dask runs. It returns our own errors, which Dask would log as crashes."""
    worker = get_worker()
    try:
        plugin = worker.plugins.get(run)
        if not isinstance(plugin, RunPlugin):
            raise Fault("the run was stopped")
        return plugin.work(job, item)
    except (BadInput, Fault) as error:
        return error
    finally:
        if worker.status in (Status.closing, Status.closed):
            raise Reschedule  # the job was cut short for the worker's sake, not the run's


async def missing_on_worker(run: str, dask_worker: Any) -> str | None:
    """On a worker: why it cannot take part in the run."""
    plugin: RunPlugin = dask_worker.plugins[run]
    return await asyncio.wrap_future(plugin.missing)


def name_of(name: object, address: str) -> str:
    return f"worker {address}" if name in (None, address) else f"worker {name} at {address}"


def _own_name() -> str:
    return name_of(get_worker().name, get_worker().address)


class DaskWorker(Worker):
    """Says on which worker a fault happened."""

    def _failed(self, fault: Fault) -> Fault:
        super()._failed(fault)
        # A batch queue signals all of a job's processes, and a role may die before its worker.
        self.stopping.wait(GRACE)
        return fault.reworded(f"on {_own_name()}: {fault}")


@dataclass(eq=False)
class RunPlugin(WorkerPlugin):
    """One run's pool on one Dask worker. Dask gives it to workers that join later too."""

    name: str  # the run's
    launch: LaunchOptions
    requirements: Requirements
    patience: float  # seconds to wait for the scheduler
    report_every: float  # seconds between counts of what was played

    def setup(self, worker: distributed.Worker) -> None:
        folder = self.launch.folder if self.launch.folder.is_dir() else Path.cwd()
        self._worker = worker
        self._pool = WorkerPool(replace(self.launch, folder=folder), self._count, DaskWorker)
        self._lock = threading.Lock()
        self._job: tuple[str, Job] | None = None
        self._played, self._reported = 0, 0.0
        self.missing = ThreadPoolExecutor(1).submit(self.requirements.missing, folder)  # it is slow

    async def teardown(self, worker: distributed.Worker) -> None:
        await asyncio.to_thread(self._pool.close)

    def work(self, job: str, item: object) -> object:
        if missing := self.missing.result():
            raise BadInput(f"{_own_name()} joined the run, but {missing}")
        with self._pool.lend() as worker:
            return self._fetch(job)(worker, item)

    def _fetch(self, key: str) -> Job:
        """Jobs wait on the scheduler until asked for.

        As a dependency of the tasks, a job would draw them all to the workers that hold it.
        """
        with self._lock:
            if self._job is None or self._job[0] != key:
                ask, keys = self._worker.scheduler.get_metadata, [self.name, key]
                job = sync(self._worker.loop, ask, keys=keys, callback_timeout=self.patience)
                self._job = key, job
            return self._job[1]

    def _count(self, played: int) -> None:
        with self._lock:
            self._played += played
            if time.monotonic() - self._reported > self.report_every:
                self._worker.log_event(self.name, self._played)
                self._played, self._reported = 0, time.monotonic()


@dataclass(eq=False)
class CleanupPlugin(SchedulerPlugin):
    """Ends a run's trios if its orchestrator vanishes."""

    name: str  # the run's
    client: str

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.loop.add_callback(remove_run, self.name, scheduler)


async def remove_run(run: str, dask_scheduler: Scheduler) -> None:
    """On the scheduler: close the run's pools, and forget its jobs."""
    dask_scheduler.task_metadata.pop(run, None)
    with suppress(ValueError):  # removed already
        dask_scheduler.remove_plugin(run)
    with suppress(ValueError, OSError):  # or a worker has died meanwhile
        await dask_scheduler.unregister_worker_plugin(None, run)
