"""Roles that run as local processes, under one launcher, with a private folder for sockets."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ...protocol.errors import Fault, culprit, printable
from ...protocol.line import HUNG_UP
from . import launcher
from .cores import pin

LAST_WORDS = 1.0  # seconds between a role's hanging up and its exit, in either order
LEAVING = 2.0  # seconds that a program has to exit when told to stop


class Crew:
    def __init__(self) -> None:
        short = len(os.fsencode(tempfile.gettempdir())) < 70  # a socket's path holds 103 bytes
        self.folder = Path(tempfile.mkdtemp(prefix="tutelage-", dir=None if short else "/tmp"))
        self.launcher: subprocess.Popen[bytes] | None = None
        self.mourning_since = 0.0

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
        return [*launcher.PYTHON, "tutelage.environment", *arguments]

    def start(
        self,
        commands: Mapping[str, Sequence[str]],
        cwd: Path,
        core: int | None = None,
        show_output: bool = False,
    ) -> None:
        with (self.folder / "launcher.log").open("wb") as log:
            self.launcher = subprocess.Popen(
                [*launcher.PYTHON, launcher.__name__, self.folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=None if show_output else subprocess.DEVNULL,
                stderr=log,
                cwd=cwd,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        assert self.launcher.stdin is not None
        pin(self.launcher.pid, core)  # before it knows what to start, so that all inherit this
        self.launcher.stdin.write(msgspec.json.encode(commands) + b"\n")

    def exits(self) -> dict[str, int]:
        """The status of each role that has ended, earliest first."""
        ended = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / "exits").read_text().splitlines():
                name, status = line.split()
                ended[name] = int(status)
        if self.launcher and self.launcher.poll() is not None:
            ended["launcher"] = self.launcher.returncode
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
            self.mourning_since = self.mourning_since or time.monotonic()
            if time.monotonic() - self.mourning_since > LAST_WORDS:
                raise Fault(_death(name, status))

    def explain(self, fault: Fault, role: str | None = None) -> Fault:
        """The fault with what is known here: how the role ended, and the last that it wrote."""
        text, role = str(fault), role or culprit(fault)
        if text == f"the {role} {HUNG_UP}":
            ended = self.wait([role], LAST_WORDS)
            role = "launcher" if "launcher" in ended else role
            text = _death(role, ended[role]) if role in ended else text
        if words := launcher.tail(self.folder / f"{role}.log").decode(errors="replace").strip():
            text += f"\nThe end of the {role}'s standard error:\n{printable(words)}"
        return Fault(text)

    def close(self) -> None:
        if self.launcher is not None:
            with self.launcher as process:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(3)
                with suppress(ProcessLookupError, PermissionError):  # if it could not clear up
                    os.killpg(process.pid, signal.SIGKILL)
            self.launcher = None
        shutil.rmtree(self.folder, ignore_errors=True)


def executable(word: str) -> str:
    """A bare `python` is ours: it has Tutelage, whether or not its environment is activated."""
    return sys.executable if word in ("python", "python3") else word


def _death(role: str, status: int) -> str:
    if status == launcher.COULD_NOT_START:
        return f"the {role} could not start"
    if status < 0:
        return f"the {role} died of signal {-status} ({signal.strsignal(-status)})"
    return f"the {role} died with status {status}"
