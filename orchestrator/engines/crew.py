"""Roles that run as local processes, under one launcher, with a private folder for sockets."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ...protocol.errors import Fault, culprit, printable
from ...protocol.line import HUNG_UP
from . import launcher
from .cores import pin
from .launching import obtain_launcher

LAST_WORDS = 1.0  # seconds between a role's hanging up and its exit, in either order
LEAVING = 2.0  # seconds that a program has to exit when told to stop


class Crew:
    def __init__(self) -> None:
        self.launcher = obtain_launcher()
        self.folder = self.launcher.folder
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
        commands: dict[str, list[str]],
        cwd: Path,
        core: int | None = None,
        show_output: bool = False,
    ) -> None:
        pin(self.launcher.process.pid, core)  # before it starts any role, so that all inherit this
        self.launcher.order(launcher.Orders(commands, os.fsencode(cwd), show_output))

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
        log = launcher.log_of(self.folder, role)
        if words := launcher.tail(log).decode(errors="replace").strip():
            text += f"\nThe end of the {role}'s output:\n{printable(words)}"
        return Fault(text)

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


def _death(role: str, status: int) -> str:
    if status == launcher.COULD_NOT_START:
        return f"the {role} could not start"
    if status < 0:
        return f"the {role} died of signal {-status} ({signal.strsignal(-status)})"
    if status == 0:
        return f"the {role} ended before it was told to; in Python, call run_teacher or run_student"
    return f"the {role} died with status {status}"
