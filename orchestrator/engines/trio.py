"""Starts an environment, a student and the teachers as processes, and hands them batches."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from ...protocol.batch import Batch
from ...protocol.books import teacher_name
from ...protocol.errors import Fault
from ...protocol.link import START_UP, Link
from ...protocol.messages import VERSION, Done, Error, Play, Progress
from .cores import claim_core, pin

POLL_MS = 100
PYTHON = (sys.executable, "-P", "-m")  # -P: users' own files must not shadow what we import


class Trio:
    def __init__(self, programs: tuple[tuple[str, ...], ...], deadline: float, cwd: Path) -> None:
        self.programs, self.deadline = programs, deadline
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tutelage-")))
            self.core = stack.enter_context(claim_core())
            self.link = Link("environment", deadline)
            stack.callback(self.link.close)
            stack.callback(self._kill)

            agents = ["student", *map(teacher_name, range(len(programs) - 1))]
            control, *endpoints = (f"ipc://{self.folder}/{n}" for n in ("control", *agents))
            self._start(
                "environment",
                [*PYTHON, "tutelage.environment", str(deadline), control, *endpoints],
                cwd,
            )
            for name, program, endpoint in zip(agents, programs, endpoints, strict=True):
                built_in = (*PYTHON, "tutelage.agents", name.split("-")[0])
                self._start(name, [*(program or built_in), endpoint], cwd)
            self.link.socket.connect(control)
            self.close = stack.pop_all().close

    def play(self, batch: Batch) -> Iterator[Progress | Done | None]:
        """The environment's reports, with a None now and then while it is silent."""
        self.link.send(Play(self.link.next_seq(), VERSION, batch))
        patience = (len(self.programs) + 1) * (self.deadline + START_UP)
        heard = time.monotonic()
        while True:
            if not self.link.socket.poll(POLL_MS):
                self._check_alive()
                if time.monotonic() - heard > patience:
                    raise Fault(f"the environment missed its deadline of {self.deadline:g} s")
                yield None
                continue
            report, heard = self.link.receive(), time.monotonic()
            if not isinstance(report, Progress | Done):
                raise Fault(report.reason if isinstance(report, Error) else "unexpected report")
            yield report
            if isinstance(report, Done):
                return

    def _start(self, name: str, command: list[str], cwd: Path) -> None:
        with (self.folder / f"{name}.log").open("wb") as log:
            try:
                self.processes[name] = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,  # closes when we end, which ends the role
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    cwd=cwd,
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,
                )
            except OSError as error:
                raise Fault(f"the {name} could not start: {command[0]}: {error.strerror}") from None
        pin(self.processes[name].pid, self.core)

    def _check_alive(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                tail = (self.folder / f"{name}.log").read_text(errors="replace")[-2000:]
                raise Fault(f"the {name} died with status {process.returncode}\n{tail}".strip())

    def _kill(self) -> None:
        for process in self.processes.values():
            with suppress(ProcessLookupError), process:
                os.killpg(process.pid, signal.SIGKILL)
