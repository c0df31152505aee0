"""What a student provides."""

from collections.abc import Hashable
from typing import ClassVar, Self

from ...protocol.messages import Begin
from ...protocol.roles import BuiltStudent
from ...protocol.specs import World
from ...protocol.support.settings import AgentSettings


class StudentSettings(AgentSettings, frozen=True, kw_only=True):
    fewest_lanes: ClassVar[int] = 1  # for which a trio of its own pays

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        """One student for each lane's settings."""
        raise NotImplementedError

    def batch_key(self) -> Hashable:
        """Students with equal keys can share a batch."""
        return type(self)

    def bytes_per_lane(self, world: World, budget: int) -> int:
        return 0

    def with_features_from(self, seed: int) -> Self:
        """The same student with the same random features in every session, if it has any."""
        return self

    def asks(self) -> bool:
        """Whether teachers are to be consulted only when it asks."""
        return False

    def looks_ahead(self) -> bool:
        """Whether it needs to see where each action would lead."""
        return False
