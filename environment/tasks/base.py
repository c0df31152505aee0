"""What a task provides."""

import math
from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import replace

from ...protocol.roles import Task
from ...protocol.specs import World
from ...protocol.support.settings import Settings
from ..simulation import Changing, Model, simulate


class TaskSettings(Settings, frozen=True, kw_only=True):
    """A task gives a compiled `model`, or else overrides `build`."""

    def world(self) -> World:
        raise NotImplementedError

    def state_names(self) -> list[str]:
        return [f"state[{dimension}]" for dimension in range(self.world().dimensions)]

    def model(self) -> Model | None:
        """Dynamics that can be asked about any state, which planning and look-ahead need."""
        return None

    def build(self, seeds: list[int], look_ahead: bool) -> Task:
        """The task in one lane for each seed."""
        model = self.model()
        assert model is not None
        return simulate(model, self.world(), seeds, look_ahead)

    def at_first(self) -> Self:
        """The task before any change that it undergoes, which is what experts know."""
        return self

    def bytes_per_lane(self) -> int:
        return 0

    def good_reward(self) -> float:
        """What an episode earns when the task counts as solved, if that is known."""
        return -math.inf

    def defaults(self) -> dict[str, dict[str, Any]]:
        """What suits this task, under "experiment", "expert", "student.sarsa" and so on."""
        return {}


class Changeable(TaskSettings, frozen=True, kw_only=True):
    """A task that can change during a session."""

    change: str = "none"
    change_at: Annotated[int, Meta(ge=0, le=10**6)] = 30  # from 0, and led episodes count

    def at_first(self) -> Self:
        """The task as it is in episode 0, for good."""
        return replace(self, change="none") if self.change_at else self

    def with_change(self, model: Any, changes: dict[str, dict[str, Any]]) -> Model:
        """The model, whose fields are replaced by those of the chosen change when it is due."""
        unchanged: Model = model
        if self.change == "none":
            return unchanged
        return Changing(unchanged, model._replace(**changes[self.change]), self.change_at)
