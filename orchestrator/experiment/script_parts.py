"""Turns a script's own functions and classes into tables, which name them by reference."""

import re
from functools import partial
from typing import Any

from ...protocol.support.script_objects import pack, reference

SWITCHES = {
    "teacher": {"announcements": True, "watches": False, "batched": False},
    "student": {"batched": False},
}
"""The arguments of `run_teacher` and `run_student` that a table may hold, with their defaults."""


def with_references(keys: dict[str, Any]) -> dict[str, Any]:
    tables = _Tables()
    makers = {"task": tables.task, "expert": tables.expert}
    makers |= {role: partial(tables.agents, role) for role in SWITCHES}
    return {key: makers[key](value) if key in makers else value for key, value in keys.items()}


class _Tables:
    def __init__(self) -> None:
        self.references: dict[str, str] = {}  # by name

    def task(self, given: Any) -> Any:
        if not isinstance(table := _table(given), dict):
            return given
        if callable(maker := table.get("kind")):
            name, entry_point = self._named(maker)
            table |= {"kind": "gym", "id": name, "entry_point": entry_point}
        if isinstance(wrappers := table.get("wrappers"), list | tuple):
            table["wrappers"] = [self._wrapper(wrapper) for wrapper in wrappers]
        return table

    def expert(self, given: Any) -> Any:
        if not isinstance(table := _table(given), dict):
            return given
        for key in ("kind", "function"):
            if callable(function := table.get(key)):
                table |= {"kind": "function", "function": self._named(function)[1]}
        return table

    def agents(self, role: str, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [self.agents(role, own) for own in given]
        if not isinstance(table := _table(given), dict):
            return given
        if "expert" in table:
            table["expert"] = self.expert(table["expert"])
        if "members" in table:
            table["members"] = self.agents(role, table["members"])
        if not callable(agent := table.get("kind")):
            return table
        name, named = self._named(agent)
        switches = [key for key, usual in SWITCHES[role].items() if table.pop(key, usual)]
        command = ["python", "-P", "-m", "tutelage.agents", role, named, *switches]
        return {"name": name} | table | {"kind": "external", "command": command}

    def _wrapper(self, given: Any) -> Any:
        table = {"name": given} if callable(given) else given
        if isinstance(table, dict) and callable(table.get("name")):
            return table | {"name": self._named(table["name"])[1]}
        return table

    def _named(self, value: Any) -> tuple[str, str]:
        """Its name and its reference. Namesakes, such as lambdas, are numbered."""
        inner = getattr(value, "func", value)
        own = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__), flags=re.ASCII)
        key, name, number = pack(value), own or "own", 1
        while self.references.setdefault(name, key) != key:
            name = f"{own}-{(number := number + 1)}"
        return name, reference(name, key)


def _table(given: Any) -> Any:
    return {"kind": given} if callable(given) else dict(given) if isinstance(given, dict) else given
