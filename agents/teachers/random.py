"""Advice at random moments: the control that shows what a teacher's timing is worth."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple, Self

from ...protocol.batch import World
from ...protocol.chance import uniform
from ...protocol.compiled import Array, Record, kernel
from ...protocol.settings import Share
from .base import Seat, TeacherSettings, column


class ByChance(NamedTuple):
    probabilities: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return bool(uniform(stream) < self.probabilities[place])


class Random(TeacherSettings, frozen=True, kw_only=True):
    tuned: ClassVar[str] = "probability"

    probability: Share | Literal["auto"] = "auto"  # of advising at a step

    @classmethod
    def rule(cls, seats: Sequence[Seat[Self]], world: World, episodes: int) -> ByChance:
        return ByChance(column(seats, "probability"))

    def candidates(self, importances: Array) -> list[float]:
        return [0.5, 0.25, 0.1, 0.05, 0.025, 0.01, 0.005, 0.002]
