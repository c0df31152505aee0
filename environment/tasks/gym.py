"""Any Gymnasium environment with discrete actions, as `task = "gym:ID"`."""

import re
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec import field
from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.roles import Task
from ...protocol.specs import StateForm, World
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.script_objects import PACKED, is_plain, pack, split_plain, unpack
from ...protocol.support.settings import Count, Number, UsersCode, beside
from ...protocol.support.user_modules import folder_with
from ..gym.findings import Findings, suited_defaults
from ..gym.lanes import Lanes, Success
from ..gym.recipe import Recipe
from .base import Surveyor, TaskSettings

FORK_BYTES = 16 * 2**20  # what a fork comes to need of its own


class Gym(TaskSettings, frozen=True, kw_only=True):
    """What is left out is filled in from the environment's registration and a survey of it."""

    internal: ClassVar[tuple[str, ...]] = ("home", "findings")

    id: str  # "module:ID" imports the module first
    kwargs: dict[str, Any] = field(default_factory=dict)
    step_cap: Count | None = None
    low: list[Number] | None = None  # the box that is tiled
    high: list[Number] | None = None
    success: Success = "auto"  # auto: `info["is_success"]`, or else unknown
    folder: str = "."  # searched for modules, after the installed packages
    entry_point: str | None = None  # see `Recipe` for these three
    objects: str | None = None
    home: str = "."
    findings: Findings | None = None

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.__struct_fields__})

    @property
    def found(self) -> Findings:
        if self.findings is None:
            raise BadInput(f"the task gym:{self.id} comes from an earlier release of Tutelage")
        return self.findings

    def resolved(self, folder: Path) -> Self:
        """Arguments that would not arrive as they were given are packed as objects."""
        if self.objects and self.objects not in PACKED:
            raise BadInput(
                "task.objects stands for Python objects: give the task as its script did"
            )
        task = replace(self, home=str(folder), folder=beside(folder, self.folder))
        spec, objects = unpack(self.objects) if self.objects else (None, {})
        kwargs, module = self.kwargs | objects, self.recipe.module
        if registered := self._registered():
            entry: Any = registered.entry_point
            module = getattr(getattr(entry, "func", entry), "__module__", "")
            name = (
                entry
                if isinstance(entry, str)
                else f"{module}:{getattr(entry, '__qualname__', '<')}"
            )
            plain = is_plain(registered.kwargs) and not registered.additional_wrappers
            if plain and re.fullmatch(r"(?!__main__)[\w.]+:\w+", name):
                spec, kwargs = None, registered.kwargs | kwargs
                task = replace(task, entry_point=name)
            else:
                spec = registered
            module = name.partition(":")[0]
        kwargs, objects = split_plain(kwargs)
        return replace(
            task,
            kwargs=kwargs,
            objects=pack((spec, objects)) if spec or objects else None,
            folder=folder_with(module, task.folder),
        )

    def surveyed(self, survey: Surveyor) -> Self:
        spec = self._registered()
        limit, good = (spec.max_episode_steps, spec.reward_threshold) if spec else (None, None)
        request = {
            "recipe": self.recipe,
            "limit": limit and int(limit),
            "good_reward": None if good is None else float(good),
        }
        found = msgspec.convert(survey("tutelage.environment.gym.survey", request), Findings)
        low, high = self.low or found.low, self.high or found.high
        if not len(low) == len(high) == len(found.low) or np.greater(low, high).any():
            raise BadInput(f"task.low and task.high need {len(found.low)} numbers each, low first")
        return replace(self, low=low, high=high, step_cap=found.step_cap, findings=found)

    def default_name(self, kind: str) -> str:
        return f"{kind}:{self.id}"

    def world(self) -> World:
        found = self.found
        assert self.low and self.high
        return World(found.actions, self.low, self.high, found.discrete, found.step_cap)

    def state_form(self) -> StateForm:
        return self.found.form

    def build(self, seeds: list[int], look_ahead: bool) -> AbstractContextManager[Task]:
        return closing(Lanes(self.recipe, self.found, self.success, seeds))

    def users_code(self) -> UsersCode:
        given = unpack(self.objects)[1] if self.objects else {}
        found = self.findings
        habits = (found.isolated, found.repeats) if found else ()
        return UsersCode(TASK_CODE, self.kwargs | given, self.recipe.module, self.folder, *habits)

    def isolated(self) -> Self:
        return replace(self, findings=replace(self.found, isolated=True))

    def imposed_cap(self) -> bool:
        return self.found.own_limit is None or self.found.step_cap < self.found.own_limit

    def check_evaluation(self) -> None:
        if self.found.evaluation is None:
            raise BadInput(
                f"the task gym:{self.id} remembers across resets, and neither a copy nor a fork of "
                "it is independent, so evaluation would change the training: set evaluate_every = 0"
            )

    def defaults(self) -> dict[str, dict[str, Any]]:
        return suited_defaults(self.world(), self.found)

    def good_reward(self) -> float | None:
        return self.found.good_reward

    def bytes_per_lane(self) -> int:
        forks = self.found.isolated + (self.found.evaluation == "fork")
        return 2 * self.found.size + forks * FORK_BYTES  # one more is made for evaluation

    def _registered(self) -> Any:
        """What this process has registered under an ID that names no module."""
        if ":" in self.id:
            return None
        import gymnasium

        try:
            return gymnasium.spec(self.id)
        except gymnasium.error.Error as error:
            if self.entry_point:
                return None
            own = f'For your own, name its module too: "gym:my_module:{self.id}".'
            raise BadInput(f"task gym:{self.id}: {error} {own}") from None
