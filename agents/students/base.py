"""What a student provides."""

from collections.abc import Hashable
from typing import ClassVar, Self

from ...protocol.batch import World
from ...protocol.messages import Begin
from ...protocol.roles import SeatedStudent
from ...protocol.settings import Label, Settings


class StudentSettings(Settings, frozen=True, kw_only=True):
    fewest_lanes: ClassVar[int] = 1  # for which a trio of its own pays

    name: Label = ""  # the label in results; by default the kind

    @classmethod
    def seat(cls, lanes: list[Self], begin: Begin) -> SeatedStudent:
        """One student for each lane's settings."""
        raise NotImplementedError

    def shape(self) -> Hashable:
        """Students of equal shape can share a batch."""
        return type(self)

    def bytes_per_lane(self, world: World, budget: int) -> int:
        return 0

    def program(self) -> tuple[str, ...]:
        """The command that starts it, unless it is built in."""
        return ()

    def asks(self) -> bool:
        """Whether teachers are to be consulted only when it asks."""
        return False

    def looks_ahead(self) -> bool:
        """Whether it needs to see where each action would lead."""
        return False
