"""Reads an experiment file, and applies `--set KEY=VALUE` to what it holds."""

import tomllib
from pathlib import Path
from typing import Any

from ..protocol.errors import BadInput

MAX_BYTES = 2**20


def read_keys(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: an experiment file is at most {MAX_BYTES >> 20} MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply") from None


def assign(keys: dict[str, Any], assignment: str) -> None:
    """Apply `sessions=30`, `student.alpha=0.1` (to every student) or `teacher.1.threshold=2`."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise BadInput(f"--set takes KEY=VALUE, not {assignment!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        value = text  # a bare word, since shells eat quotes
    _assign(keys, key.split("."), value, key)


def _assign(holder: Any, path: list[str], value: Any, key: str) -> None:
    head, *rest = path
    if isinstance(holder, list):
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
