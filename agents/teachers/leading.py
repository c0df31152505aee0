"""Guidance (Montagne, Delepoulle and Preux): advise every step of the first few episodes."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

from msgspec import Meta

from ...protocol.support.arrays import Array, Record
from ...protocol.support.jit import kernel
from ...protocol.world import World
from .base import LaneConfig, TeacherSettings, column


class InFirstEpisodes(NamedTuple):
    episodes: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        return bool(asked.episode < self.episodes[place])


class Leading(TeacherSettings, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = False

    episodes: Annotated[int, Meta(ge=0, le=10**6)] = 20

    def __post_init__(self) -> None:
        if self.feedback != "action":
            raise ValueError("a pair of actions cannot lead a student: feedback must be 'action'")

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> InFirstEpisodes:
        return InFirstEpisodes(column(configs, "episodes"))

    def taught_episodes(self, episodes: int) -> int:
        return self.episodes

    def own_budget(self, world: World) -> int:
        """Enough to lead every student of its class to the step cap each time."""
        return self.episodes * world.step_cap * self.class_size
