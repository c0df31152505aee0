"""How a command ends: the signals that stop it, what it says, and what it clears up."""

import atexit
import ctypes
import gc
import io
import math
import os
import re
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from ...protocol.errors import BadInput, Fault, out_of_memory
from ...protocol.support.operating_system import raise_open_file_limit
from ..processes.descendants import ENDINGS, end_launchers, kill_descendants

REPEATS_IGNORED_FOR = 3.0  # seconds, in which a run stores its finished sessions
EXIT_HANDLERS_WITHIN = 2  # seconds

_NO_FILES = re.compile("too many open files", re.IGNORECASE)
_NO_MEMORY = re.compile("MemoryError|annot allocate memory|failed to map segment|bad_alloc")
_NO_THREADS = re.compile("can't start new thread")


def interrupt_on_signals() -> None:
    """Treat all endings as Ctrl-C, except one that is ignored, as SIGHUP is under nohup."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > REPEATS_IGNORED_FOR:  # a closing terminal signals twice
            last = time.monotonic()
            raise KeyboardInterrupt

    for ending in ENDINGS:
        if ending == signal.SIGTERM or signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, interrupt)


def silence_shortages_in_threads() -> None:
    """Our threads only import ahead of the main one, which reports the shortage if it lasts."""
    usual = threading.excepthook
    threading.excepthook = lambda failed: None if _shortage(failed.exc_value) else usual(failed)


def tell(reason: object) -> None:
    print(f"tutelage: {reason}", file=sys.stderr, flush=True)


def explain(error: BaseException) -> int:
    """Say why the command ends, and return its exit status."""
    code = error.code if isinstance(error, SystemExit) else 1
    if isinstance(error, KeyboardInterrupt) or code == 130:  # typer's word for Ctrl-C
        resumes = sys.argv[1:2] in (["run"], ["reproduce"])
        tell("interrupted; the same command resumes" if resumes else "interrupted")
        return 130
    if isinstance(error, SystemExit) and isinstance(code, int | None):
        return code or 0
    if shortage := _shortage(error):
        where = str(error).partition("\n")[0] if isinstance(error, BadInput | Fault) else ""
        tell(f"{where.rstrip('.')}: {shortage}" if where else shortage)
    elif isinstance(error, BadInput | Fault | OSError | SystemExit):
        tell(error)
    else:
        traceback.print_exception(error)
    return 2 if isinstance(error, BadInput) else 1


def leave(status: int, spared: Collection[object]) -> NoReturn:
    """Exit as Python does, but wait for no thread and leave no process except the spared ones."""

    def exit_now(*_: object) -> NoReturn:
        signal.alarm(0)
        try:
            end_launchers(spared)
            kill_descendants(spared)
        finally:
            os._exit(status)

    try:
        for ending in ENDINGS:
            signal.signal(ending, signal.SIG_IGN)
        signal.signal(signal.SIGALRM, exit_now)
        signal.alarm(EXIT_HANDLERS_WITHIN)  # that of multiprocessing waits for its children
        _flush_files()
        atexit._run_exitfuncs()
        _flush_files()
    finally:
        exit_now()


def _flush_files() -> None:
    """Those that a user's code has left open too."""
    kinds = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
    for file in (sys.stdout, sys.stderr, *(o for o in gc.get_objects() if type(o) in kinds)):
        with suppress(OSError, ValueError):
            file.flush()
    ctypes.CDLL(None).fflush(None)


def _shortage(error: BaseException | None) -> str | None:
    """What ran out, if anything. Libraries and roles pass such a cause on only as text."""
    seen = []
    while error is not None and error not in seen:
        last_line = f"{type(error).__name__}: {error}".strip().rpartition("\n")[2]
        if _NO_FILES.search(last_line):
            limit = raise_open_file_limit()
            return f"too many open files: raise the limit (`ulimit -n` is {limit})"
        # At the limit that `ulimit -v` sets, Python may fail even to make a MemoryError.
        limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        kinds = (MemoryError, SystemError) if limited else MemoryError
        if isinstance(error, kinds) or _NO_MEMORY.search(last_line):
            return out_of_memory(last_line)
        if _NO_THREADS.search(last_line):
            return "cannot start a thread: out of memory, or at the limit on processes"
        seen.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return None
