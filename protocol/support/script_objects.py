"""Python objects that a script gives to an experiment, which no experiment file could hold.

They are pickled only for processes that this run starts, and travel through the private folder of
each group of processes. A message or a run's folder holds their digest, never the objects. Where a
file would say "module:name", a script's function or class goes by the reference "<name digest>".
"""

import hashlib
import os
import pickle
import pkgutil
import re
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BadInput
from .file_watch import GROUP, users_file

PACKED: dict[str, bytes] = {}
"""What this process has packed, by digest."""

_REFERENCE = re.compile(r"<([\w.-]+) ([0-9a-f]{16})>")
_CONSTANTS = (types.NoneType, bool, int, float, complex, str, bytes, range, types.EllipsisType)


def is_plain(value: object) -> bool:
    """Whether JSON and msgpack would give it back as it is."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(inner) for key, inner in value.items())
    if type(value) is list:
        return all(map(is_plain, value))
    if type(value) is int:
        return abs(value) < 2**63
    return type(value) in (types.NoneType, bool, str) or (
        type(value) is float and value - value == 0
    )


def split_plain(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are plain, and the others."""
    plain = {key: value for key, value in arguments.items() if is_plain(value)}
    return plain, {key: value for key, value in arguments.items() if key not in plain}


def pack(value: object) -> str:
    """Returns its digest."""
    import cloudpickle

    try:
        # What a module defines travels by its name, so the roles must look where the script did.
        folders = [os.path.abspath(own) for own in sys.path if users_file(f"{own}/_", Path.cwd())]  # noqa: PTH100
        content = pickle.dumps((folders, cloudpickle.dumps(value)))
        key = hashlib.sha256(repr(_outline(value, ())).encode()).hexdigest()[:16]
    except Exception as error:
        what = getattr(value, "__name__", "the task")
        raise BadInput(f"{what} cannot travel to its process: {error}") from error
    PACKED[key] = content
    return key


def unpack(key: str) -> Any:
    """A copy that shares nothing with the original, or with any other copy."""
    path = Path(os.environ.get(GROUP, os.devnull), f"{key}.pickle")
    if not (key in PACKED or (key.isalnum() and path.is_file())):
        raise BadInput(
            "the task was given Python objects by a script, and they travel only to processes that "
            'its run starts: register the task in a module, and name it as "gym:my_module:ID"'
        )
    folders, content = pickle.loads(PACKED.get(key) or path.read_bytes())
    sys.path += [folder for folder in folders if folder not in sys.path]
    with new_classes():
        return pickle.loads(content)


_unpacking = threading.RLock()
_depth = 0


@contextmanager
def new_classes() -> Iterator[None]:
    """What is unpacked inside shares its classes, and shares them with nothing outside.

    cloudpickle would otherwise hand back the class that it packed, with its methods written over.
    """
    from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID as known

    global _depth
    with _unpacking:
        earlier = {} if _depth else dict(known)
        if not _depth:
            known.clear()
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1
            known.update(earlier)


def reference(name: str, key: str) -> str:
    return f"<{name} {key}>"


def is_reference(name: str | None) -> bool:
    return bool(name and _REFERENCE.fullmatch(name))


def references_in(value: object) -> dict[str, str]:
    """The digest of each that these settings hold, by "<name>"."""
    return {f"<{name}>": key for name, key in _REFERENCE.findall(repr(value))}


def without_digests(text: str) -> str:
    """An edited function is still the same part of the experiment, as an edited module is."""
    return _REFERENCE.sub(r"<\1>", text)


def resolve(name: str) -> Any:
    """What "module:name" or a reference stands for."""
    found = _REFERENCE.fullmatch(name)
    return unpack(found[2]) if found else pkgutil.resolve_name(name)


def _outline(value: Any, inside: tuple[int, ...]) -> object:
    """The same for equal objects in any process, which a pickle is not."""
    if type(value) in _CONSTANTS:
        return value
    if id(value) in inside:
        return "itself"

    def of(*parts: object) -> list[object]:
        return [_outline(part, (*inside, id(value))) for part in parts]

    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if hasattr(type(value), "detach"):  # a pickled tensor holds its address
        return of(value.detach().cpu().numpy())
    if type(value) in (list, tuple):
        return type(value).__name__, of(*value)
    if isinstance(value, set | frozenset):
        return "set", sorted(map(repr, of(*value)))
    if type(value) in (dict, types.MappingProxyType):
        return "dict", of(*value.items())
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, of(*value.co_consts)
    if isinstance(value, property):
        return of(value.fget, value.fset)
    if isinstance(value, classmethod | staticmethod):
        return of(value.__func__)
    if isinstance(value, type | types.FunctionType) and _is_importable(value):
        return value.__module__, value.__qualname__  # its file is watched when it is imported
    if isinstance(value, type):
        own = {
            k: v
            for k, v in vars(value).items()
            if (callable(v) or not k.startswith(("__", "_abc")))
            and not k.startswith("__annotate")  # it holds the whole class, with its line number
        }
        return of(value.__bases__, own)
    if isinstance(value, types.FunctionType):
        used = {k: value.__globals__[k] for k in _names(value.__code__) if k in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return of(value.__code__, value.__defaults__, value.__kwdefaults__, cells, used)
    parts = value.__reduce_ex__(4)  # as pickle takes it apart
    return parts if isinstance(parts, str) else of(*parts[:3], *(list(p or ()) for p in parts[3:5]))


def _is_importable(value: Any) -> bool:
    module = value.__module__
    return module != "__main__" and module in sys.modules and "<" not in value.__qualname__


def _names(code: types.CodeType) -> list[str]:
    inner = [own for own in code.co_consts if isinstance(own, types.CodeType)]
    return [*code.co_names, *(name for own in inner for name in _names(own))]
