"""Reads an experiment file, applies `--set KEY=VALUE` to it, and expands its sweeps."""

import copy
import itertools
import json
import math
import os
import tomllib
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.errors import BadInput
from ...protocol.support.script_objects import pack, split_plain
from ...protocol.support.settings import Registry, Settings
from .script_parts import with_references

MAX_FILE_BYTES = 2**20
UNREAD = ("options", "kwargs", "sweep")  # tables that are passed to users' own code as they are

Table = dict[str, Any]

DEFAULT_KINDS: Table = {
    "task": "mountain-car",
    "student": [{"kind": "sarsa"}],
    "teacher": [{"kind": "none"}, {"kind": "early"}, {"kind": "mistake-correcting"}],
}


NEURAL_TEACHERS = [{"kind": "none"}, {"kind": "early"}, {"kind": "regret"}]  # none needs tuning


def with_default_kinds(keys: Table) -> Table:
    neural = first_kind(keys.get("student")) == "dqn"
    return copy.deepcopy(DEFAULT_KINDS | ({"teacher": NEURAL_TEACHERS} if neural else {})) | keys


def first_kind(agents: Any) -> str:
    first = agents[0] if isinstance(agents, list) and agents else agents
    return str(first.get("kind", "") if isinstance(first, dict) else first).strip().lower()


def read_keys(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path}: an experiment file is at most {MAX_FILE_BYTES >> 20} MiB")
        keys: dict[str, Any] = tidy(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        return keys
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        several = "; for several, write [[teacher]] or [[student]]" * (" twice" in str(error))
        raise BadInput(f"{path} is not valid TOML: {error}{several}") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply") from None


def tidy(value: Any) -> Any:
    """The same with our keys as we spell them, whatever their letter case, dashes and spaces."""
    if isinstance(value, list):
        return list(map(tidy, value))
    if not isinstance(value, dict):
        return value
    table = {}
    for written, inner in value.items():
        if (key := _spelt(written)) in table:
            raise BadInput(f"the key {key!r} is given twice, once as {written!r}")
        table[key] = inner if key in UNREAD else tidy(inner)
    return table


def assign(keys: dict[str, Any], assignment: str) -> None:
    """Apply `sessions=30`, `student.alpha=0.1` (to every student) or `teacher.1.threshold=2`."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise BadInput(f"--set takes KEY=VALUE, not {assignment!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        value = text  # a bare word, since shells eat quotes
    path: list[str] = []
    for part in key.split("."):
        path.append(part if set(path) & set(UNREAD) else _spelt(part))
    if (other := {"steps": "episodes", "episodes": "steps"}.get(".".join(path))) in keys:
        del keys[other]  # a session has one length
    if path[1:] and path[0] in DEFAULT_KINDS:
        keys[path[0]] = with_default_kinds(keys)[path[0]]
    _assign(keys, path, value if set(path) & set(UNREAD) else tidy(value), key)


def _spelt(key: str) -> str:
    return str(key).strip().lower().replace("-", "_")


def _assign(holder: Any, path: list[str], value: Any, key: str) -> None:
    head, *rest = path
    if isinstance(holder, list):
        holder[:] = [as_table(item) if isinstance(item, str) else item for item in holder]
        chosen = holder
        if head.isdecimal():
            chosen, path = holder[int(head) : int(head) + 1], rest
        if not (chosen and path):
            raise BadInput(f"--set {key}: no such table; they are numbered from 0")
        for table in chosen:
            _assign(table, path, value, key)
    elif not isinstance(holder, dict):
        raise BadInput(f"--set {key}: {holder!r} has no keys")
    elif rest:
        if isinstance(holder.get(head), str):
            holder[head] = as_table(holder[head])
        _assign(holder.setdefault(head, {}), rest, value, key)
    else:
        holder[head] = value


MAX_CONDITIONS = 2_000


def sweep(
    kinds: Registry[Any], table: dict[str, Any], where: str
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For every combination: the table with those values, and the values by themselves."""
    kind = str(table.get("kind")).strip().lower()
    known = kinds.find(kind) if kind in kinds.kinds else Settings
    numeric = known.numeric_keys()
    lists = {key: table[key] for key in table if key in numeric and isinstance(table[key], list)}
    nested = {key: table[key] for key in known.swept_as_lists if _is_nested(table.get(key))}
    # A program's options may well be lists, so those to sweep have a table of their own.
    options = table.pop("sweep", {}) if kind == "external" else {}
    if not isinstance(options, dict) or lists.keys() & options.keys():
        raise BadInput(f"{where}.sweep must be a table of options, as in {{ threshold = [1, 2] }}")

    for key, values in (lists | options).items():
        numbers = isinstance(values, list) and all(isinstance(v, int | float) for v in values)
        if not (numbers and values):
            raise BadInput(f"{where}.{key} = {values!r:.60}: a sweep is a list of numbers")
    lists |= nested
    if math.prod(map(len, (lists | options).values())) > MAX_CONDITIONS:
        raise BadInput(f"{where} sweeps too many values: the limit is {MAX_CONDITIONS:,}")

    for own, passed in itertools.product(_combinations(lists), _combinations(options)):
        given = table.get("options", {})
        more = {"options": given | passed} if passed and isinstance(given, dict) else {}
        yield table | own | more, own | passed


def _is_nested(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(v, list) for v in value)


def _combinations(lists: dict[str, list[float]]) -> list[dict[str, float]]:
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def as_table(value: str | dict[str, Any]) -> dict[str, Any]:
    """A bare word is a kind."""
    return {"kind": value} if isinstance(value, str) else dict(value)


def as_in_a_file(keys: dict[str, Any]) -> dict[str, Any]:
    """Python's keys as plain data. Arguments of the task that are not plain travel as objects."""
    keys = with_references(tidy(keys))
    task = keys.get("task")
    if isinstance(task, dict) and isinstance(kwargs := task.get("kwargs"), dict):
        task["kwargs"], objects = split_plain(kwargs)
        if objects:
            task["objects"] = pack((None, objects))
    plain: dict[str, Any] = tidy(json.loads(json.dumps(keys, default=_plain)))
    return plain


def _plain(value: Any) -> Any:
    """What Python users pass where a file would have a number, a list or a string."""
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    if isinstance(value, PathLike):
        return os.fspath(value)
    raise BadInput(
        f"{value!r:.60} cannot be a setting. A task, an expert, a teacher or a student may be a "
        "function or a class, but not an object that one has made"
    )


def read_experiment(path: str | PathLike[str], assignments: Iterable[str]) -> tuple[Path, Table]:
    """A file's folder and its keys."""
    path = Path(path).expanduser()
    keys = read_keys(path)
    for assignment in assignments:
        assign(keys, assignment)
    return path.parent, with_default_kinds(keys)
