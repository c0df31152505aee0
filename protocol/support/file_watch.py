"""Notes which files users' code reads, so that no result outlives the code and data that made it.

Python tells an audit hook of every file that it opens. This module uses the standard library alone,
because `startup/sitecustomize.py` loads it into users' own interpreters.
"""

import hashlib
import importlib.util
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

GROUP, CODE = "TUTELAGE_GROUP", "TUTELAGE_CODE"
"""Variables of a process that Tutelage started: its group's private folder, and its code's name."""

TASK_CODE = "task"  # the name of a user's environment, among its programs and experts
NOTES = "notes"  # a file in that folder, with one note on each line
WRITES = ("wrote", "appended")  # the uses, in a note, that change a file

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib/", "/var/cache/", "/System/")
_LIBRARIES = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class Note(NamedTuple):
    """`use` is "read", "wrote" or "appended"; "opened" if it may be read or written; or "new" for
    a file that is read, but was changed after this process began."""

    code: str
    use: str
    path: str  # from the experiment's folder
    digest: str


def digest(path: Path) -> str:
    """Of a file's content, or of the names in a folder. Empty if there is neither."""
    try:
        status = path.stat()
        return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        return ""


@lru_cache(4096)
def _digest(path: Path, *_: int) -> str:
    if path.is_dir():
        names = sorted(inner.name for inner in path.iterdir() if inner.name != "__pycache__")
        return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()[:16]
    if not path.is_file():  # reading a pipe would take its content away
        return ""
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            total.update(block)
    return total.hexdigest()[:16]


class Watch:
    """Turns audit events into notes, each of which is reported once."""

    def __init__(self, report: Callable[[Note], object]) -> None:
        self.report, self.code = report, ""
        self.home, self.since = Path.cwd(), time.time()
        self.seen: set[Note] = set()

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        name = arguments[event == "os.rename"]
        if not (self.code and isinstance(name, (str, bytes, os.PathLike))):
            return
        name, flags = os.fsdecode(name), arguments[2] if event == "open" else 0
        writes = event == "os.rename" or flags & _WRITING
        if name.endswith(".pyc") and not writes:  # cached bytecode stands for its source
            with suppress(ValueError):
                name = importlib.util.source_from_cache(name)
        if (path := users_file(os.path.abspath(name), self.home)) is None:  # noqa: PTH100
            return
        if writes:
            return self._note("appended" if flags & os.O_APPEND else "wrote", path, "")
        if event in ("os.listdir", "os.scandir") and (path == self.home or _holds_modules(path)):
            return
        if (found := digest(path)) and self.since <= path.stat().st_mtime <= time.time():
            self._note("new", path, found)
        elif found or self.home in path.parents:  # a file that is missing now may turn up
            either = event == "sqlite3.connect" or flags & os.O_RDWR
            self._note("opened" if either else "read", path, found)

    def _note(self, use: str, path: Path, found: str) -> None:
        if (note := Note(self.code, use, os.path.relpath(path, self.home), found)) not in self.seen:
            self.seen.add(note)
            self.report(note)


class _Thread(threading.local):
    watch: "Watch | None" = None
    noting = False  # a note opens files too


_thread = _Thread()


def watch_as(code: str) -> None:
    """From now on, what is read counts as read by this code."""
    if watch := _thread.watch or _process_watch():
        watch.code = code
        _install_hook()  # it can never be removed, so not until there is code to watch


@contextmanager
def watching_this_thread(report: Callable[[Note], object]) -> Iterator[None]:
    """For roles that are played in the orchestrator's own process."""
    _thread.watch = Watch(report)
    try:
        yield
    finally:
        _thread.watch = None


@cache
def _process_watch() -> "Watch | None":
    if GROUP not in os.environ:
        return None
    notes = Path(os.environ[GROUP], NOTES)

    def append(note: Note) -> None:
        with notes.open("ab", buffering=0) as file:  # in one write, since roles share the file
            file.write(json.dumps(note).encode() + b"\n")

    return Watch(append)


@cache
def _install_hook() -> None:
    events = {"open", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen"}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events and not _thread.noting:
            _thread.noting = True
            try:
                with suppress(OSError, ValueError):  # the user's own call will say what is wrong
                    if watch := _thread.watch or _process_watch():
                        watch.on_event(event, arguments)
            finally:
                _thread.noting = False

    sys.addaudithook(hook)


def is_users_file(name: str) -> bool:
    return not name.startswith("<frozen") and users_file(name, Path.cwd()) is not None


@lru_cache(4096)
def users_file(name: str, home: Path) -> "Path | None":
    """None for what belongs to Python, a library, Tutelage, the system or a cache."""
    path = Path(name)
    tutelage = Path(__file__).parents[2]
    installed = [tutelage / part for part in ("protocol", "environment", "agents", "orchestrator")]
    installed += [Path(os.__file__).parent, Path(os.environ.get(GROUP, "/dev"))]
    if _LIBRARIES & set(path.parts) or set(installed) & {path, *path.parents}:
        return None
    if path.suffix in (".nbi", ".nbc") or path.parent.suffix in (".egg-info", ".dist-info"):
        return None
    elsewhere = (*_SYSTEM, f"{sys.prefix}/", f"{sys.base_prefix}/", os.path.expanduser("~/."))  # noqa: PTH111
    return path if home in path.parents or not name.startswith(elsewhere) else None


def _holds_modules(folder: Path) -> bool:
    """Python lists such a folder to import from it, and a file added there changes nothing."""
    return str(folder) in sys.path_importer_cache or str(folder) in sys.path
