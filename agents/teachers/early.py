"""Early advising (Torrey and Taylor 2013): advise at every step until the budget is gone."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from ...protocol.batch import World
from ...protocol.compiled import Array, Record, kernel
from .base import Seat, TeacherSettings


class Always(NamedTuple):
    answer: bool

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return self.answer


class Early(TeacherSettings, frozen=True, kw_only=True):
    @classmethod
    def rule(cls, seats: Sequence[Seat[Self]], world: World, episodes: int) -> Always:
        return Always(cls.advises)
