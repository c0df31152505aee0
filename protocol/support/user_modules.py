"""Finds and imports users' modules from beside an experiment."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path

from .script_objects import is_reference
from .seeds import same_draws_everywhere


def import_beside(home: str, folder: str, name: str) -> None:
    """Import an installed module, or else the one in `folder`, with `home` as the working folder.

    A host that lacks the experiment's folder, `home`, keeps its own.
    """
    with suppress(OSError):
        os.chdir(home)
    sys.path += [place for place in (folder, str(Path.cwd())) if place not in sys.path]
    if name and name not in sys.modules:
        with warnings.catch_warnings(), same_draws_everywhere():
            warnings.filterwarnings("ignore", ".*Overriding environment")  # see `as_in_a_role`
            importlib.import_module(name)


def source_of(name: str, folder: str) -> Path | None:
    """The file that importing this module would run. Nothing is imported to find it."""
    importlib.invalidate_caches()
    top, *inner = name.split(".")
    found = PathFinder.find_spec(top, _search_path([folder]))
    for finder in sys.meta_path:  # as for a package that was installed with `pip -e`
        found = found or finder.find_spec(top, None)
    for part in inner:
        places = found and found.submodule_search_locations
        found = PathFinder.find_spec(part, list(places)) if places else None
    return Path(found.origin) if found and found.origin else None


def folder_with(name: str, folder: str) -> str:
    """Where roles must look for a module: in this folder, unless only the script's has it."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    beside_script = str(Path(script).resolve().parent) if script else folder
    theirs = name == "__main__" or (_holds(beside_script, name) and not _holds(folder, name))
    return beside_script if theirs else folder


@contextmanager
def as_in_a_role(home: Path, folders: list[str]) -> Iterator[None]:
    """Let this process play users' code as a new process would.

    A notebook lives on, so Python would otherwise hand back a module that has since been edited, or
    another experiment's module of the same name.
    """

    def take_out() -> dict[str, object]:
        names = [
            name for name, own in sys.modules.copy().items() if _hides_users(name, own, folders)
        ]
        return {name: sys.modules.pop(name) for name in names}

    path, theirs = sys.path.copy(), take_out()
    sys.path[:] = _search_path(folders)
    importlib.invalidate_caches()
    try:
        with chdir(home if home.is_dir() else Path.cwd()):
            yield
    finally:
        take_out()
        sys.modules.update(theirs)  # type: ignore[arg-type]
        sys.path[:] = path


def _installed() -> list[str]:
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    installed = [own for own in sys.path if own.startswith((sys.prefix, sys.base_prefix))]
    return [*filter(None, given), *installed]


def _search_path(folders: list[str]) -> list[str]:
    """As a role has it: what is installed, and then these folders, before any of this process's."""
    return list(dict.fromkeys([*_installed(), *folders, *sys.path]))


def _hides_users(name: str, module: object, folders: list[str]) -> bool:
    """Whether a role would import this name from the folders, wherever this process found it."""
    # Some modules import others on any access but this.
    file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
    if not file or top in ("__main__", "tutelage"):
        return False
    places = tuple(f"{folder}/{top}{end}" for folder in folders for end in (".py", "/"))
    return file.startswith(places) or (
        any(_holds(folder, top) for folder in folders) and not file.startswith(tuple(_installed()))
    )


def _holds(folder: str, name: str) -> bool:
    top = name.partition(".")[0]
    return Path(folder, f"{top}.py").is_file() or Path(folder, top, "__init__.py").is_file()


def module_of(name: str) -> str:
    """Of "module:function"; of a dotted name, its first part. A script's own function has none."""
    return "" if is_reference(name) else name.partition(":" if ":" in name else ".")[0]
