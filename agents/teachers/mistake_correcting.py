"""Mistake correcting (Torrey and Taylor 2013): correct a wrong announcement where it matters."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from ...protocol.batch import World
from ...protocol.compiled import Array, Record, kernel
from ...protocol.rows import NO_ACTION
from ..td import best_action, importance
from .base import Rule, Seat, TeacherSettings, Threshold, column


class WhenMistaken(NamedTuple):
    thresholds: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        mistaken = asked.announced not in (NO_ACTION, best_action(values))
        return bool(mistaken and importance(values) > self.thresholds[place])


class MistakeCorrecting(TeacherSettings, frozen=True, kw_only=True):
    tuned: ClassVar[str] = "threshold"

    threshold: Threshold = "auto"

    @classmethod
    def rule(cls, seats: Sequence[Seat[Self]], world: World, episodes: int) -> Rule:
        return WhenMistaken(column(seats, "threshold"))

    def uses_announcements(self) -> bool:
        return True
