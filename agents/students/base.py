"""What a student provides."""

from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple, Self

from ...protocol.messages import Begin
from ...protocol.roles import BuiltStudent
from ...protocol.support.settings import AgentSettings
from ...protocol.world import World


class Needs(NamedTuple):
    """What a program says that it needs."""

    cores: int = 1
    memory: int = 0  # bytes for each session


class StudentSettings(AgentSettings, frozen=True, kw_only=True):
    compiled: ClassVar[bool] = True  # its role is made of kernels, and so can be fused
    fewest_lanes: ClassVar[int] = 1  # for which a trio of its own pays
    can_be_saved: ClassVar[bool] = False  # what it keeps is an expert's file
    most_lanes: ClassVar[int] = 2**16  # in a batch, unless the user asks for more

    @classmethod
    def suited(cls, world: World) -> dict[str, dict[str, Any]]:
        """Defaults that replace the task's, in an experiment whose first student is this kind."""
        return {}

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        """One student for each lane's settings."""
        raise NotImplementedError

    def batch_key(self) -> Hashable:
        """Students with equal keys can share a batch."""
        return type(self)

    def check_fits(self, world: World) -> None:
        """Refuse a task that it cannot learn, or settings that do not fit the task."""
        self.bytes_per_lane(world, 0, 0)

    def bytes_per_lane(self, world: World, budget: int, steps: int) -> int:
        return 0

    def with_features_from(self, seed: int) -> Self:
        """The same student with the same random features in every session, if it has any."""
        return self

    def keeping_best(self) -> Self | None:
        """The same student, if it can hand back the best of its policies that were evaluated."""
        return None

    def needs(self) -> Needs:
        return Needs()

    def policy_file(self) -> str | None:
        """The expert's file by which it acts. It reaches the student as the file "policy"."""
        return None

    def asks(self) -> bool:
        """Whether teachers are to be consulted only when it asks."""
        return False

    def looks_ahead(self) -> bool:
        """Whether it needs to see where each action would lead."""
        return False
