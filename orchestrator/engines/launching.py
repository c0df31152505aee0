"""Starts launchers: as new processes, or ahead of need as forks of this one."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from . import launcher

MOST_SPARES = 32


class Launcher(NamedTuple):
    """A launcher's process, from the outside."""

    process: psutil.Process
    folder: Path  # private: for sockets and logs
    pipe: int  # to its standard input

    def order(self, orders: launcher.Orders) -> None:
        """If it has died, its `status` says so."""
        with suppress(BrokenPipeError), open(self.pipe, "wb", closefd=False) as pipe:
            pipe.write(msgspec.json.encode(orders) + b"\n")

    def status(self, within: float = 0) -> int | None:
        """None if it is still running after so many seconds."""
        with suppress(psutil.TimeoutExpired):
            return int(self.process.wait(within) or 0)  # it has none if somebody else reaped it
        return None

    def close(self) -> None:
        with suppress(psutil.Error):
            self.process.terminate()
        os.close(self.pipe)
        self.status(within=3)
        with suppress(ProcessLookupError, PermissionError):  # if it could not clear up
            os.killpg(self.process.pid, signal.SIGKILL)
        self.status(within=3)
        shutil.rmtree(self.folder, ignore_errors=True)


_spares: list[Launcher] = []


def obtain_launcher() -> Launcher:
    with suppress(IndexError):
        return _spares.pop()
    folder, (reading, writing) = _private_folder(), os.pipe()
    with os.fdopen(reading) as orders, launcher.log_of(folder, "launcher").open("wb") as log:
        process = psutil.Popen(
            [*launcher.PYTHON, launcher.__name__, folder],
            stdin=orders,
            stderr=log,
            env=os.environ | launcher.ONE_THREAD,
            start_new_session=True,
        )
    return Launcher(process, folder, writing)


@contextmanager
def forking_ahead(count: int) -> Iterator[None]:
    """Have launchers ready that need not import numba again, which is most of a trio's start-up.

    Only for a process of our own that has loaded numba and done nothing else: see `launcher`.
    """
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:  # or a pipe takes a closed stream's place
        pass
    os.close(null)
    try:
        # Python drops an interrupt that comes amid a fork's hooks, and leaves their locks held.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, launcher.ENDINGS)
        try:
            for _ in range(min(count, MOST_SPARES) if sys.platform == "linux" else 0):
                _spares.append(_fork())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        yield
    finally:
        while _spares:
            _spares.pop().close()


def _fork() -> Launcher:
    folder, (reading, writing) = _private_folder(), os.pipe()
    if pid := os.fork():
        os.close(reading)
        return Launcher(psutil.Process(pid), folder, writing)
    with launcher.never_returning():
        os.setsid()
        os.dup2(reading, 0)
        os.dup2(launcher.open_log(folder, "launcher"), 2)
        for pipe in (reading, writing, *(spare.pipe for spare in _spares)):
            os.close(pipe)
        launcher.retitle("tutelage launcher")
        launcher.main(folder)


def _private_folder() -> Path:
    short = len(os.fsencode(tempfile.gettempdir())) < 70  # a socket's path holds 103 bytes
    return Path(tempfile.mkdtemp(prefix="tutelage-", dir=None if short else "/tmp"))
