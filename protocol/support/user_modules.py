"""Imports users' modules from beside an experiment."""

import importlib
import sys
import threading
from collections import defaultdict
from pathlib import Path

_lock = threading.RLock()
_taken: dict[str, dict[str, tuple[Path, int]]] = defaultdict(dict)  # folder, name: file and age


def import_beside(folder: str, name: str) -> None:
    """Import an installed module, or else the one that is in this folder now.

    Roles are new processes, but a notebook lives on. There Python would hand back a module that has
    since been edited, or another experiment's of the same name.
    """
    with _lock:
        for other, taken in _taken.items():
            if _edited(taken) or (other != folder and any(_holds(folder, own) for own in taken)):
                _forget(other)
        if folder not in sys.path:
            sys.path.append(folder)
        if name in sys.modules:
            return

        for other in _taken.keys() - {folder}:  # so that this folder is searched before those
            if other in sys.path[1:]:
                sys.path.append(sys.path.pop(sys.path.index(other, 1)))
        importlib.invalidate_caches()
        before, taken = set(sys.modules), _taken[folder]
        try:
            importlib.import_module(name)
        finally:
            for new in set(sys.modules) - before:
                file = getattr(sys.modules[new], "__file__", None)
                if file and _holds(folder, new) and Path(file).is_relative_to(folder):
                    taken[new] = Path(file), _age(Path(file))


def _holds(folder: str, name: str) -> bool:
    top = name.partition(".")[0]
    return Path(folder, f"{top}.py").is_file() or Path(folder, top).is_dir()


def _edited(taken: dict[str, tuple[Path, int]]) -> bool:
    return any(_age(file) != age for file, age in taken.values())


def _age(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


def _forget(folder: str) -> None:
    while _taken[folder]:
        sys.modules.pop(_taken[folder].popitem()[0], None)
