"""Ends every process that descends from this one, whatever users' code has started."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
END_WITHIN, KILL_WITHIN = 1.0, 3.0  # seconds
SET_PARENT_DEATH_SIGNAL, SET_CHILD_SUBREAPER = 1, 36


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def adopt_orphans() -> None:
    """Descendants that lose their parent, as daemons do, become children of this process."""
    prctl(SET_CHILD_SUBREAPER, 1)


def start_detached(command: list[str]) -> None:
    """For the user's browser, which is theirs to close. It is not adopted when its parent exits."""
    import subprocess

    starter = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    prctl(SET_CHILD_SUBREAPER, 0)
    try:
        subprocess.run([sys.executable, "-c", starter, *command], timeout=60, check=False, **quiet)
    finally:
        adopt_orphans()


def children() -> list[Any]:
    """As psutil's processes. Where there are none, this costs neither an import nor a search."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
    import psutil

    return list(psutil.Process().children())


def end_launchers(spared: Collection[object]) -> None:
    """Give them a moment to remove their folders. Each of them leads a session."""
    for child in children():
        import psutil

        with suppress(psutil.Error, ProcessLookupError):
            if child not in spared and os.getsid(child.pid) == child.pid:
                child.terminate()
                child.wait(END_WITHIN)


def kill_descendants(spared: Collection[object] = ()) -> None:
    """Kill all children but the spared ones, with their families, and any born meanwhile."""
    due = time.monotonic() + KILL_WITHIN
    while (doomed := [c for c in children() if c not in spared]) and time.monotonic() < due:
        import psutil

        for child in doomed:
            family = [child]
            with suppress(psutil.Error):
                family += child.children(recursive=True)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
        psutil.wait_procs(doomed, timeout=0.5)


def fork_and_supervise() -> int | None:
    """Returns None in the child. The parent passes signals on, and returns the child's status.

    The parent is thus there to clear up even if the child crashes. Call this before any thread.
    """
    if sys.platform != "linux":  # elsewhere the parent could not find the child's orphans
        return None
    job_control = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}  # these stop both processes
    awaited, parent = signal.valid_signals() - job_control, os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the status is lost
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (child := os.fork()):
        prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        adopt_orphans()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return None
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if (received := signal.sigwait(awaited)) != signal.SIGCHLD:
            os.kill(child, received)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})
    return os.waitstatus_to_exitcode(ended[1])
