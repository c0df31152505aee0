"""Experts: they know what each action is worth. When to say so is the teacher's business."""

from typing import Protocol

from ...protocol.batch import Arrays, World
from ...protocol.compiled import Array
from .function import FunctionExpert
from .tiled import open_tiled


class Expert(Protocol):
    def appraise(self, questions: Array, values: Array) -> None:
        """For each open question, write the value of every action into that row of `values`."""


def is_compiled(file: Arrays) -> bool:
    return "function" not in file


def open_expert(file: Arrays, world: World) -> Expert:
    return open_tiled(file, world) if is_compiled(file) else FunctionExpert(file, world)
