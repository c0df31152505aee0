"""Roles that run as local processes, under one launcher, with a private folder for sockets."""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from ...protocol import rules
from ...protocol.errors import Fault, printable
from ...protocol.messages import Stop
from ...protocol.support.file_watch import NOTES, Note
from ...protocol.transport.connection import Connection
from . import launcher
from .cores import pin
from .descendants import ENDINGS

EXIT_GRACE = 1.0  # seconds between a role's hanging up and its exit, in either order
STOP_GRACE = 2.0  # seconds that a program has to exit when told to stop


class ProcessGroup:
    def __init__(self, objects: Mapping[str, bytes] = {}) -> None:
        """`objects` are packed Python objects that its roles may ask for, by digest."""
        self.launcher = start_launcher()
        self.folder = self.launcher.folder
        self.first_exit_at, self.notes_read = 0.0, 0
        for key, content in objects.items():
            (self.folder / f"{key}.pickle").write_bytes(content)

    def endpoint(self, role: str) -> str:
        """Where the environment meets this role."""
        return f"ipc://{self.folder}/{role}"

    def agent(self, name: str, program: Sequence[str]) -> list[str]:
        """The command for a user's program, or with none for the built-in agent."""
        if not program:
            return [*launcher.PYTHON, "tutelage.agents", name.partition("-")[0]]
        return [executable(program[0]), *program[1:]]

    def environment(self, agents: Iterable[str], records: Path | None = None) -> list[str]:
        arguments = str(self.folder), str(records or ""), *agents
        return [*launcher.PYTHON, launcher.ENVIRONMENT, *arguments]

    def start(
        self,
        commands: dict[str, list[str]],
        cwd: Path,
        core: int | None = None,
        show_output: bool = False,
        code: Mapping[str, str] = {},
        threads: int = 1,
    ) -> None:
        pin(self.launcher.process.pid, core)  # before it starts any role, so that all inherit this
        request = launcher.LaunchRequest(
            commands, os.fsencode(cwd), show_output, dict(code), threads
        )
        self.launcher.start_roles(request)

    def take_notes(self) -> list[Note]:
        """The files that users' code has used since this was last asked."""
        with suppress(FileNotFoundError), (self.folder / NOTES).open("rb") as file:
            file.seek(self.notes_read)
            lines = [line for line in file if line.endswith(b"\n")]
            self.notes_read += sum(map(len, lines))
            return [Note(*json.loads(line)) for line in lines]
        return []

    def exits(self) -> dict[str, int]:
        """The status of each role that has ended, earliest first."""
        ended = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / "exits").read_text().splitlines():
                name, status = line.split()
                ended[name] = int(status)
        if (status_of_launcher := self.launcher.status()) is not None:
            ended["launcher"] = status_of_launcher
        return ended

    def wait(self, roles: Iterable[str], seconds: float) -> dict[str, int]:
        """The exits, once these roles are among them or the time is up."""
        awaited, due = set(roles), time.monotonic() + seconds
        while not awaited <= (ended := self.exits()).keys() and time.monotonic() < due:
            time.sleep(0.02)
        return ended

    def check_alive(self) -> None:
        """Raise for a role that has ended, once its peer has had time to say more about it."""
        for name, status in self.exits().items():
            self.first_exit_at = self.first_exit_at or time.monotonic()
            if time.monotonic() - self.first_exit_at > EXIT_GRACE:
                raise Fault(_describe_exit(name, status), name, rules.STAYS)

    def explain(self, fault: Fault, role: str | None = None) -> Fault:
        """The fault with what is known here: how the role ended, and the last that it wrote."""
        text, role = str(fault), role or fault.role or ""
        if fault.rule == rules.STAYS:
            ended = self.wait([role], EXIT_GRACE)
            role = "launcher" if "launcher" in ended else role
            text = _describe_exit(role, ended[role]) if role in ended else text
        log = launcher.log_of(self.folder, role)
        if words := launcher.tail(log).decode(errors="replace").strip():
            text += f"\nThe end of the {role}'s output:\n{printable(words)}"
        return fault.reworded(text)

    def keep_logs(self, folder: Path) -> None:
        """Add what each role has printed to its log in that folder."""
        for log in self.folder.glob("*.log"):
            with suppress(OSError):  # a full disk will be told by whatever matters more
                if printed := launcher.tail(log, launcher.LOG_BYTES):
                    folder.mkdir(exist_ok=True)
                    with (folder / log.name).open("ab") as kept:
                        kept.write(printed)

    def close(self) -> None:
        self.launcher.close()


def executable(word: str) -> str:
    """A bare `python` is ours: it has Tutelage, whether or not its environment is activated."""
    return sys.executable if word in ("python", "python3") else word


def _describe_exit(role: str, status: int) -> str:
    if status == launcher.COULD_NOT_START:
        return f"the {role} could not start"
    if status < 0:
        return f"the {role} died of signal {-status} ({signal.strsignal(-status)})"
    if status == 0:
        return f"the {role} ended before it was told to; in Python, call run_teacher or run_student"
    return f"the {role} died with status {status}"


class Program(NamedTuple):
    """One agent's program by itself, with this process in the environment's place."""

    connection: Connection
    group: ProcessGroup

    def stop(self, seconds: float = STOP_GRACE) -> int | None:
        """Tell it to exit. Returns its status, or None if it has not gone in time."""
        self.connection.offer(Stop(self.connection.next_seq()))
        return self.group.wait([self.connection.peer], seconds).get(self.connection.peer)


@contextmanager
def run_program(role: str, command: Sequence[str], deadline: float, cwd: Path) -> Iterator[Program]:
    """An empty command is the built-in agent. What it prints is shown, or added to a fault."""
    with closing(Connection(role, deadline)) as connection, closing(ProcessGroup()) as group:
        connection.bind(group.endpoint(role))
        connection.while_waiting = group.check_alive
        group.start({role: group.agent(role, command)}, cwd, show_output=True)
        try:
            yield Program(connection, group)
        except Fault as fault:
            raise group.explain(fault, role) from None


MAX_SPARES = 32


class LauncherHandle(NamedTuple):
    """A launcher's process, from the outside."""

    process: psutil.Process
    folder: Path  # private: for sockets and logs
    pipe: int  # to its standard input

    def start_roles(self, request: launcher.LaunchRequest) -> None:
        """If it has died, its `status` says so."""
        with suppress(BrokenPipeError), open(self.pipe, "wb", closefd=False) as pipe:
            pipe.write(msgspec.json.encode(request) + b"\n")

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
        with suppress(ProcessLookupError, PermissionError):  # if it could not clean up
            os.killpg(self.process.pid, signal.SIGKILL)
        self.status(within=3)
        shutil.rmtree(self.folder, ignore_errors=True)


_spares: list[LauncherHandle] = []


def start_launcher() -> LauncherHandle:
    with suppress(IndexError):
        return _spares.pop()
    folder, (reading, writing) = _private_folder(), os.pipe()
    with os.fdopen(reading) as request, launcher.log_of(folder, "launcher").open("wb") as log:
        process = psutil.Popen(
            [*launcher.PYTHON, launcher.__name__, folder],
            stdin=request,
            stderr=log,
            env=os.environ | launcher.ONE_THREAD,
            start_new_session=True,
        )
    return LauncherHandle(process, folder, writing)


@contextmanager
def preforked_launchers(count: int) -> Iterator[None]:
    """Have launchers ready that need not import numba again, which is most of a trio's start-up.

    Only for a process of our own that has loaded numba and done nothing else: see `launcher`.
    """
    try:
        # Python drops an interrupt that comes amid a fork's hooks, and leaves their locks held.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
        try:
            for _ in range(min(count, MAX_SPARES) if sys.platform == "linux" else 0):
                _spares.append(_fork())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        yield
    finally:
        while _spares:
            _spares.pop().close()


def _fork() -> LauncherHandle:
    folder, (reading, writing) = _private_folder(), os.pipe()
    if pid := os.fork():
        os.close(reading)
        return LauncherHandle(psutil.Process(pid), folder, writing)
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
