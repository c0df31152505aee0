"""What a task provides."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import replace

from ...protocol.roles import Task
from ...protocol.specs import StateForm, World
from ...protocol.support.settings import Settings, UsersCode
from ..simulation import Changing, Model, simulate

Surveyor = Callable[[str, object], dict[str, Any]]
"""Runs a module in a process of its own, hands it a request, and returns its answer."""


class TaskSettings(Settings, frozen=True, kw_only=True):
    """A task gives a compiled `model`, or else overrides `build`."""

    def world(self) -> World:
        raise NotImplementedError

    def state_names(self) -> list[str]:
        return [f"state[{dimension}]" for dimension in range(self.world().dimensions)]

    def model(self) -> Model | None:
        """Dynamics that can be asked about any state, which planning and look-ahead need."""
        return None

    def build(self, seeds: list[int], look_ahead: bool) -> AbstractContextManager[Task]:
        """The task in one lane for each seed."""
        model = self.model()
        assert model is not None
        return nullcontext(simulate(model, self.world(), seeds, look_ahead))

    def state_form(self) -> StateForm:
        return StateForm([self.world().dimensions], "float64")

    def surveyed(self, survey: Surveyor) -> Self:
        """These settings, completed by what can be found out only by running the task."""
        return self

    def users_code(self) -> UsersCode | None:
        """What has to be watched, if the task is not built in."""
        return None

    def isolated(self) -> Self:
        """The same task with a process for each session."""
        return self

    def imposed_cap(self) -> bool:
        """Whether the step cap is no part of the task itself."""
        return False

    def check_evaluation(self) -> None:
        """Refuse if the student cannot be evaluated without changing its training."""

    def at_first(self) -> Self:
        """The task before any change that it undergoes, which is what experts know."""
        return self

    def bytes_per_lane(self) -> int:
        return 0

    def good_reward(self) -> float | None:
        """What an episode earns when the task counts as solved, if that is known."""
        return None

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
