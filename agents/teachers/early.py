"""Early advising (Torrey and Taylor 2013): advise at every step until the budget is gone."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from ...protocol.support.arrays import Array, Record
from ...protocol.support.jit import kernel
from ...protocol.world import World
from .base import LaneConfig, TeacherSettings


class Always(NamedTuple):
    answer: bool

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return self.answer


class Early(TeacherSettings, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = False

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> Always:
        return Always(cls.advises)


class Silent(Early, frozen=True, kw_only=True):
    """No advice: the baseline. It says so on joining, and is never consulted."""

    advises: ClassVar[bool] = False
