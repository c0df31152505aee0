"""The parent of a group's roles: starts them, notes how each ends, and leaves nothing behind.

It does nothing else, so it is there to clean up however the orchestrator ends. On Linux it imports
numba once and forks the built-in roles, which saves each of them most of its start-up. Forking is
safe because this process has no thread and no ZeroMQ context, and has imported no kernel: each
role must draw its own numbers for numba's symbols (see `protocol.support.jit`).
"""

import ctypes
import os
import runpy
import select
import shutil
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import msgspec

from ...protocol.support import startup
from ...protocol.support.file_watch import CODE, GROUP
from ...protocol.support.numba_process import load_numba
from ...protocol.transport.agent_loop import ENDPOINT
from ...protocol.transport.connection import POLL_SECONDS
from .descendants import ENDINGS, SET_PARENT_DEATH_SIGNAL, adopt_orphans, kill_descendants, prctl

PYTHON = (sys.executable, "-P", "-m")  # -P: users' own files must not shadow what we import
ENVIRONMENT = "tutelage.orchestrator.processes.local_environment"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
COULD_NOT_START = 127
TAIL_BYTES, LOG_BYTES = 2000, 2**20


class LaunchRequest(msgspec.Struct):
    commands: dict[str, list[str]]  # by role
    cwd: bytes
    show_output: bool  # or else a role's standard output goes to its log, as its errors do
    code: dict[str, str]  # by role: the name under which the files that it reads are noted
    threads: int  # for the student's libraries


def main(folder: Path) -> NoReturn:
    parent = os.getppid()
    for ending in ENDINGS:
        signal.signal(ending, lambda *_: _clean_up(folder))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDINGS)
    adopt_orphans()
    try:
        with open(0, "rb", closefd=False) as pipe:
            request = msgspec.json.decode(pipe.readline(), type=LaunchRequest)
    except msgspec.DecodeError:  # it was not needed, or the orchestrator is gone
        _clean_up(folder)

    roles = {}
    for name, command in sorted(request.commands.items(), key=lambda role: _forkable(role[1])):
        if _forkable(command):
            load_numba()
        if (pid := os.fork()) == 0:
            with never_returning():
                _run_role(name, request, folder)
        roles[pid] = name

    try:
        # Standard input closes when the orchestrator ends, unless a fork of it holds the pipe.
        while not select.select([0], [], [], POLL_SECONDS)[0] and os.getppid() == parent:
            _note_exits(roles, folder)
            for name in request.commands:
                _trim(log_of(folder, name))
    finally:
        _clean_up(folder)


def log_of(folder: Path, role: str) -> Path:
    return folder / f"{role}.log"


def open_log(folder: Path, role: str) -> int:
    return os.open(log_of(folder, role), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


@contextmanager
def never_returning() -> Iterator[None]:
    """End a fork as Python ends a program, without going back into its parent's code."""
    status: object = 1
    try:
        yield
        status = 0
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status if isinstance(status, int) else 1)


def tail(log: Path, size: int = TAIL_BYTES) -> bytes:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
        return file.read(size)
    return b""


def _forkable(command: list[str]) -> bool:
    ours = command[3:4] in (["tutelage.agents"], [ENVIRONMENT])
    return sys.platform == "linux" and tuple(command[:3]) == PYTHON and ours


def _run_role(name: str, request: LaunchRequest, folder: Path) -> None:
    command = request.commands[name]
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_DFL)
    prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(open_log(folder, name), 2)
    if not request.show_output:
        os.dup2(2, 1)
    os.chdir(request.cwd)
    os.environ |= {ENDPOINT: f"ipc://{folder}/{name}", "PYTHONUNBUFFERED": "1"}
    os.environ[GROUP] = str(folder)
    os.environ["PYTHONBREAKPOINT"] = "0"  # a debugger needs the terminal, so only `direct` has one
    if name == "student" and request.threads > 1:
        os.environ |= dict.fromkeys([*ONE_THREAD, "OMP_NUM_THREADS"], str(request.threads))
    if name in request.code:
        os.environ[CODE] = request.code[name]
        path = [str(Path(startup.__file__).parent), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    if _forkable(command):
        retitle(f"tutelage {name}")
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        sys.argv = command[3:]
        runpy.run_module(command[3], run_name="__main__")
        return
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        print(f"{command[0]}: {getattr(error, 'strerror', error)}", file=sys.stderr)
        if Path(command[0]).is_file():
            print(f"Name what runs it too, as in `python {command[0]}`.", file=sys.stderr)
        sys.exit(COULD_NOT_START)


def _note_exits(roles: dict[int, str], folder: Path) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if name := roles.pop(ended[0], None):
                with (folder / "exits").open("a") as exits:
                    exits.write(f"{name} {os.waitstatus_to_exitcode(ended[1])}\n")


def _trim(log: Path) -> None:
    """Keep a flood from filling the disk. The role appends, so it writes on at the new end."""
    with suppress(FileNotFoundError):
        if log.stat().st_size > LOG_BYTES:
            with log.open("r+b") as file:
                file.truncate(file.write(tail(log)))


def _clean_up(folder: Path) -> NoReturn:
    kill_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # on macOS, orphans are in our group but not our family
    os._exit(0)


def retitle(title: str) -> None:
    """Write over the command line that `ps` shows, which a fork shares with its parent."""
    size = len(Path("/proc/self/cmdline").read_bytes())
    start = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "program_invocation_name")
    ctypes.memmove(start, title.encode()[: size - 1].ljust(size, b"\0"), size)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
