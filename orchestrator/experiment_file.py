"""Reads an experiment file, and applies `--set KEY=VALUE` to what it holds."""

import tomllib
from pathlib import Path
from typing import Any

from ..protocol.errors import BadInput

MAX_BYTES = 2**20
UNREAD = ("options", "kwargs", "sweep")  # tables that are passed to users' own code as they are


def read_keys(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: an experiment file is at most {MAX_BYTES >> 20} MiB")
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
    except (tomllib.TOMLDecodeError, RecursionError):
        value = text  # a bare word, since shells eat quotes
    path: list[str] = []
    for part in key.split("."):
        path.append(part if set(path) & set(UNREAD) else _spelt(part))
    _assign(keys, path, value if set(path) & set(UNREAD) else tidy(value), key)


def _spelt(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _assign(holder: Any, path: list[str], value: Any, key: str) -> None:
    head, *rest = path
    if isinstance(holder, list):
        holder[:] = [{"kind": item} if isinstance(item, str) else item for item in holder]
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
            holder[head] = {"kind": holder[head]}
        _assign(holder.setdefault(head, {}), rest, value, key)
    else:
        holder[head] = value
