"""Mistake correcting (Torrey and Taylor 2013): correct a wrong announcement where it matters."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Record
from ...protocol.support.jit import kernel
from ...protocol.world import World
from ..td import best_action, importance
from .base import LaneConfig, Rule, TeacherSettings, Threshold, column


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
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> Rule:
        return WhenMistaken(column(configs, "threshold"))

    def uses_announcements(self) -> bool:
        return True
