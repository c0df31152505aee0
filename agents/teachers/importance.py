"""Importance advising (Torrey and Taylor 2013): advise where the choice matters enough."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from ...protocol.support.arrays import Array, Record
from ...protocol.support.jit import kernel
from ...protocol.world import World
from ..td import importance
from .base import LaneConfig, TeacherSettings, Threshold, column


class WhenImportant(NamedTuple):
    thresholds: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return bool(importance(values) > self.thresholds[place])


class Importance(TeacherSettings, frozen=True, kw_only=True):
    tuned: ClassVar[str] = "threshold"

    threshold: Threshold = "auto"

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> WhenImportant:
        return WhenImportant(column(configs, "threshold"))
