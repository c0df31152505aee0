"""An expert that is a Python function: of a state, to action values or to an action alone."""

import json
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from ...protocol.errors import BadInput, Fault
from ...protocol.specs import World
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.user_modules import import_beside


class FunctionExpert:
    def __init__(self, file: Arrays, world: World) -> None:
        self.name, folder, self.batched = json.loads(file["function"].tobytes())
        self.function, self.world = find_function(self.name, folder), world

    def appraise(self, questions: Array, values: Array) -> None:
        (rows,) = questions["open"].nonzero()
        if len(rows):
            values[rows] = self._values(questions["state"][rows])

    def _values(self, states: Array) -> Array:
        if self.world.discrete:
            states = states.astype(int)
            states = states[:, 0] if self.world.dimensions == 1 else states
        try:
            answers = self.function(states) if self.batched else [*map(self.function, states)]
            said = np.asarray(answers, float).reshape(len(states), -1)
        except Exception as error:
            raise Fault(f"the expert {self.name} failed: {error!r}") from error
        actions = np.arange(self.world.actions)
        if said.shape[1] == 1 and np.isin(said, actions).all():
            return np.asarray(said == actions, float)
        if said.shape[1] == len(actions) and np.isfinite(said).all():
            return said
        raise Fault(
            f"the expert {self.name} must return an action from 0 to {actions[-1]}, or "
            f"{len(actions)} finite values, for each state (got {answers!r:.80})"
        )


def describe_function(name: str, folder: str, batched: bool) -> Arrays:
    """What a teacher needs to find the function: its name travels, never its code."""
    return {"function": np.frombuffer(json.dumps([name, folder, batched]).encode(), np.uint8)}


def module_of(name: str) -> str:
    """Of "module:function"; of a dotted name, its first part."""
    return name.partition(":" if ":" in name else ".")[0]


def find_function(name: str, folder: str) -> Callable[[Any], Any]:
    try:
        import_beside(folder, module_of(name))
        function: Callable[[Any], Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise BadInput(f"expert.function = {name!r} cannot be imported: {error!r}") from error
    if not callable(function):
        raise BadInput(f"expert.function = {name!r} is not a function")
    return function
