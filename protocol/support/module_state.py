"""What users' modules hold outside any one environment: global variables and class attributes.

Sessions that share a process share all of that. A survey plays at random and so reaches few states,
which leaves it to the run to notice a variable that changes only in the others.
"""

import random
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from .file_watch import is_users_file
from .seeds import users_seed

MOST_ITEMS, MOST_BYTES, DEEPEST = 32, 8192, 3  # it is looked at in every tick

_PLAIN = (bool, int, float, str, bytes, type(None), np.generic)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CHANCE = " (a generator)"


class ModuleState:
    def __init__(self, modules: Iterable[str], harmless: Collection[str] = ()) -> None:
        """Of these modules, if they are the user's, and of the user's others that they import."""
        given = [sys.modules[name] for name in modules if _is_users(name)]
        imported = [_home_of(value) for module in given for value in vars(module).values()]
        own = dict.fromkeys([*given, *(sys.modules[name] for name in imported if _is_users(name))])
        self.modules = {module.__name__ for module in own}
        holders: dict[str, Any] = {module.__name__: module for module in own}
        holders |= {
            f"{value.__module__}.{value.__qualname__}": value
            for module in own
            for value in vars(module).values()
            if isinstance(value, type) and value.__module__ in self.modules
        }
        self.variables = [
            (f"{label}.{name}", vars(holder), name)
            for label, holder in holders.items()
            for name, value in vars(holder).items()
            if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType))
        ]
        self.harmless, self.changed = set(harmless), set[str]()
        self.last = self._snapshot()

    def note_changes(self) -> None:
        """Call it often: a variable may change back before the next call."""
        if self.variables and (now := self._snapshot()) != self.last:
            self.changed |= {name for name in now if self.last.get(name, now[name]) != now[name]}
            self.last = now

    def counters(self) -> list[str]:
        """What has changed, but for generators. If it changed no play, it is a count or a cache."""
        self.note_changes()
        return sorted(name for name in self.changed if not name.endswith(_CHANCE))

    def seed_generators(self, seed: int) -> None:
        """Otherwise every session's own process would draw the same numbers from them."""
        for name, value in self._parts():
            if isinstance(value, np.random.Generator):
                kind: Any = type(value.bit_generator)
                value.bit_generator.state = kind(users_seed(seed, name)).state
            elif isinstance(value, np.random.RandomState | random.Random):
                value.seed(users_seed(seed, name))

    def _snapshot(self) -> dict[str, str | bytes]:
        return {
            name + _CHANCE * isinstance(value, _GENERATORS): _summary(value)
            for name, value in self._parts()
        }

    def _parts(self) -> Iterator[tuple[str, Any]]:
        pending = [(label, holder.get(name), 1) for label, holder, name in self.variables]
        while pending:
            label, value, depth = pending.pop()
            yield label, value
            if type(value).__module__ in self.modules:  # such as a simulator
                value = getattr(value, "__dict__", None)
            if depth < DEEPEST and isinstance(value, dict | list) and len(value) <= MOST_ITEMS:
                items = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [(f"{label}[{key!r}]", item, depth + 1) for key, item in list(items)]


def _summary(value: Any) -> str | bytes:
    if isinstance(value, _PLAIN):
        return value if isinstance(value, bytes) else str(value)  # NaN is itself, as text
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.nbytes <= MOST_BYTES else b""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        words: Any = value.get_state()
        return bytes(words[1]) + repr(words[2:]).encode()
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return repr(hash(value.getstate()))
    return repr(len(value)) if isinstance(value, dict | list | set | deque) else ""


def _home_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value if callable(value) else type(value), "__module__", ""))


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_users_file(file)
