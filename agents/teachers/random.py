"""Advice at random moments: the control that shows what a teacher's timing is worth."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple, Self

from ...protocol.support.arrays import Array, Record
from ...protocol.support.jit import kernel
from ...protocol.support.rng import uniform
from ...protocol.support.settings import Share
from ...protocol.world import World
from .base import LaneConfig, TeacherSettings, column


class ByChance(NamedTuple):
    probabilities: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return bool(uniform(stream) < self.probabilities[place])


class Random(TeacherSettings, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = False
    tuned: ClassVar[str] = "probability"

    probability: Share | Literal["auto"] = "auto"  # of advising at a step

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> ByChance:
        return ByChance(column(configs, "probability"))

    def candidates(self, importances: Array) -> list[float]:
        return [0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.002]
