"""Experts: they know what each action is worth. When to say so is the teacher's business."""

from typing import Protocol

import numpy as np

from ...protocol.specs import World
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.settings import Registry
from .function import FunctionExpert
from .settings import ExpertSettings
from .tiled import from_table, open_tiled

EXPERTS = Registry[ExpertSettings](
    "expert",
    __name__,
    {"optimal": "settings:Optimal", "learned": "settings:Learned", "function": "settings:Function"},
)


class Expert(Protocol):
    def appraise(self, questions: Array, values: Array) -> None:
        """For each open question, write the value of every action into that row of `values`."""


def is_compiled(file: Arrays) -> bool:
    return "function" not in file


def open_expert(file: Arrays, world: World) -> Expert:
    return open_tiled(file, world) if is_compiled(file) else FunctionExpert(file, world)


def no_expert(world: World) -> Arrays:
    """The file of an expert that knows nothing, for a teacher that will not advise."""
    return from_table(np.zeros((1, world.actions)), world.dimensions, 0)
