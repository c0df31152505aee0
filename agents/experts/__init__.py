"""Experts: they know what each action is worth. When to say so is the teacher's business."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.settings import Registry
from ...protocol.world import World
from .function import FunctionExpert, FunctionFile
from .neural import NeuralExpert, is_network
from .settings import ExpertSettings

EXPERTS = Registry[ExpertSettings](
    "expert",
    __name__,
    {
        "optimal": "settings:Optimal",
        "learned": "settings:Learned",
        "function": "settings:Function",
        "sb3": "settings:StableBaselines",
        "onnx": "settings:Onnx",
        "none": "settings:Nobody",
    },
)


NO_EXPERT = "none"  # the key of its file


class Expert(Protocol):
    def appraise(self, questions: Array, wanted: Array, values: Array) -> None:
        """For each question that is wanted, write every action's value into its row of `values`."""


def is_compiled(file: Arrays) -> bool:
    return "segments" in file


def open_expert(file: Arrays, world: World, seeds: Sequence[int]) -> Expert:
    """`seeds` has one for each lane."""
    from .tiled import open_tiled  # only now, so that a function can be probed without numba

    if is_compiled(file):
        return open_tiled(file, world)
    if is_network(file):
        return NeuralExpert(file, world)
    return FunctionExpert(FunctionFile.of(file), world, seeds) if file else _Ignorant()


def policy_in(kept: Arrays, lane: int) -> Arrays:
    """The expert's file of one lane, from what a built-in student has handed back."""
    file = {name: array[lane].copy() for name, array in kept.items()}
    return {name: array for name, array in file.items() if name != "linear" or array.any()}


def no_expert(world: World) -> Arrays:
    """The file of an expert that knows nothing. It is a table wherever programs expect one."""
    from .tiled import from_table

    return from_table(np.zeros((1, world.actions)), world.dimensions, 0) if world.is_vector else {}


class _Ignorant:
    def appraise(self, questions: Array, wanted: Array, values: Array) -> None:
        values[:] = 0
