"""Short digests of settings, which differ when the settings do."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...protocol.errors import BadInput
from ...protocol.support.file_watch import digest
from ...protocol.support.script_objects import without_digests
from .parsing import UNREAD, Table

FREE_TO_CHANGE = ("sessions", "deadline")  # they alter no session's result


def fingerprint(*parts: object) -> str:
    text = json.dumps(msgspec.to_builtins(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def content_of(path: str) -> str:
    """The digest of a file that the experiment names."""
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    return digest(Path(path))


def identity(filled: Table) -> dict[str, str]:
    """A digest of each key that decides a session's result, wherever the experiment is kept."""
    keys = _by_content(filled)
    return {key: fingerprint(value) for key, value in keys.items() if key not in FREE_TO_CHANGE}


def agent_fingerprints(filled: Table, short_names: dict[str, str]) -> list[dict[str, str]]:
    """Those of the students and those of the teachers, by name."""
    keys = _by_content(filled)
    students = {own["name"]: fingerprint(_short(own, short_names)) for own in keys["student"]}
    teachers = {
        own["name"]: fingerprint(
            _short(own, short_names), [students.get(t.get("trained_with")) for t in tables_in(own)]
        )
        for own in keys["teacher"]
    }
    return [students, teachers]


def without_absolute_paths(value: Any, home: Path, key: str = "") -> Any:
    """For run.json, which users share. Our own paths stay usable from the experiment's folder."""
    if isinstance(value, dict):
        return {key: without_absolute_paths(own, home, key) for key, own in value.items()}
    if isinstance(value, list):
        return [without_absolute_paths(own, home) for own in value]
    if not (isinstance(value, str) and (found := re.fullmatch(r"(.*?=)?(/[^/].*)", value))):
        return value
    start, path = found[1] or "", Path(found[2])
    if key in ("load", "folder") or path.is_relative_to(home):
        return start + os.path.relpath(path, home)
    return f"{start}…/{path.name}" if os.path.exists(Path(*path.parts[:2])) else value  # noqa: PTH110


def _short(table: Table, short_names: dict[str, str]) -> Table:
    """Whom else a teacher teaches changes no condition."""
    own = {key: value for key, value in table.items() if key != "students"}
    return own | {"name": short_names[table["name"]]}


def _by_content(filled: Table) -> Table:
    keys: Table = json.loads(without_digests(json.dumps(filled)))  # those are recorded as code
    for table in tables_in(keys):
        table.pop("folder", None)  # the modules there are watched as they are imported
        if table.get("load"):
            table["load"] = content_of(table["load"])
    return keys


def tables_in(value: Any) -> Iterator[Table]:
    """Every table among these keys, but for those that are passed unread to users' own code."""
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key not in UNREAD]
    for inner in value if isinstance(value, list) else ():
        yield from tables_in(inner)
