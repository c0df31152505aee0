"""What a task provides."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ...protocol.roles import Task
from ...protocol.specs import Batch
from ...protocol.support.arrays import Array
from ...protocol.support.settings import Settings, UsersCode
from ...protocol.world import World
from ..simulation import Changing, Model, simulate

Surveyor = Callable[[str, object], dict[str, Any]]
"""Runs a module in a process of its own, hands it a request, and returns its answer."""


class TaskSettings(Settings, frozen=True, kw_only=True):
    """A task gives a compiled `model`, or else overrides `build`."""

    def world(self) -> World:
        raise NotImplementedError

    def state_names(self) -> list[str]:
        return [f"state[{dimension}]" for dimension in range(len(self.world().low))]

    def goal(self) -> str:
        """What the student is trying to do, to end a sentence with."""
        return "earn as much reward as it can"

    def action_names(self) -> list[str]:
        return [f"action {action}" for action in range(self.world().actions)]

    def model(self) -> Model | None:
        """Dynamics that can be asked about any state, which planning and look-ahead need."""
        return None

    def build(self, batch: Batch) -> AbstractContextManager[Task]:
        """The task in one lane for each of the batch's seeds."""
        model = self.model()
        assert model is not None
        return nullcontext(simulate(model, self.world(), batch.seeds, batch.look_ahead))

    def renders(self) -> bool:
        return True

    def picture(self, state: Array, episode: int) -> Array:
        """The state as an RGB image."""
        raise NotImplementedError

    def frame_shape(self) -> list[int]:
        return list(self.picture(np.array(self.world().low), 0).shape)

    def draw(self, task: Task, questions: Array) -> None:
        """Fill in each question's `frame`. `task` is what `build` gave."""
        for asked in questions:
            asked["frame"] = self.picture(asked["state"], asked["episode"])

    def remarks(self) -> list[str]:
        """What a user should be told about how it is played."""
        return []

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

    def can_evaluate(self, in_steps: bool) -> bool:
        """Whether the student can be evaluated without changing its training."""
        return True

    def at_first(self) -> Self:
        """The task before any change that it undergoes, which is what experts know."""
        return self

    def good_episodes_are_long(self) -> bool:
        return False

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
