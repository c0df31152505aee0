"""Any Gymnasium environment with discrete actions, as `task = "gym:ID"`."""

import re
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.roles import Task
from ...protocol.specs import Batch
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.script_objects import (
    PACKED,
    is_plain,
    is_reference,
    pack,
    split_plain,
    unpack,
)
from ...protocol.support.settings import Count, Number, UsersCode, beside
from ...protocol.support.user_code import TO_BUILD, running
from ...protocol.support.user_modules import folder_with, source_of
from ...protocol.world import World
from ..gym.findings import Findings, suited_defaults
from ..gym.lanes import IsolatedPlayer, Lanes, Success
from ..gym.recipe import LIBRARIES, Recipe, Wrapper
from .base import Surveyor, TaskSettings

FORK_BYTES = 16 * 2**20  # what a fork comes to need of its own


class Gym(TaskSettings, frozen=True, kw_only=True):
    """What is left out is filled in from the environment's registration and a survey of it."""

    internal: ClassVar[tuple[str, ...]] = ("home", "findings")
    added_later: ClassVar[tuple[str, ...]] = ("wrappers", "mask")

    id: str  # "module:ID" imports the module first
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Annotated[list[str | Wrapper], Meta(max_length=100)] = field(default_factory=list)
    mask: bool = False  # whether `info["action_mask"]` says which actions are allowed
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
        given = self.id, self.entry_point, self.kwargs, self.objects, self.step_cap
        wrappers = [Wrapper(own) if isinstance(own, str) else own for own in self.wrappers]
        limit = self.findings.registered_limit if self.findings else None
        return Recipe(*given, self.home, self.folder, wrappers, limit)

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
        wrappers = [replace(own, name=own.name.strip()) for own in self.recipe.wrappers]
        found_in = folder_with(module, task.folder)
        for name in (own.name for own in wrappers if not is_reference(own.name)):
            if not re.fullmatch(r"[\w.]+[:.][\w.]+", name):
                raise BadInput(
                    f"task.wrappers: {name!r} must name its module too, as in "
                    '"gymnasium.wrappers:FlattenObservation"'
                )
        if module in LIBRARIES.values() and not source_of(module, found_in):
            raise BadInput(
                f"task gym:{self.id} needs the package {module.partition('.')[0]}: install it"
            )
        return replace(
            task,
            wrappers=[*wrappers],
            kwargs=kwargs,
            objects=pack((spec, objects)) if spec or objects else None,
            folder=found_in,
        )

    def surveyed(self, survey: Surveyor) -> Self:
        spec = self._registered()
        limit, good = (spec.max_episode_steps, spec.reward_threshold) if spec else (None, None)
        request = {
            "recipe": self.recipe,
            "limit": limit and int(limit),
            "good_reward": None if good is None else float(good),
            "masked": self.mask,
        }
        found = msgspec.convert(survey("tutelage.environment.gym.survey", request), Findings)
        low, high = self.low or found.low, self.high or found.high
        if low and not found.low:
            raise BadInput("task.low and task.high are for observations that are short vectors")
        if not len(low) == len(high) == len(found.low) or np.greater(low, high).any():
            raise BadInput(f"task.low and task.high need {len(found.low)} numbers each, low first")
        return replace(self, low=low, high=high, step_cap=found.step_cap, findings=found)

    def default_name(self, kind: str) -> str:
        return f"{kind}:{self.id}"

    def world(self) -> World:
        found = self.found
        bounds = self.low or [], self.high or []
        return World(found.actions, *bounds, found.discrete, found.step_cap, found.form, self.mask)

    def build(self, batch: Batch) -> AbstractContextManager[Task]:
        return closing(Lanes(self.recipe, self.found, self.world(), self.success, batch))

    def action_names(self) -> list[str]:
        return list(self.found.action_names) or super().action_names()

    def renders(self) -> bool:
        return self.found.renders

    def frame_shape(self) -> list[int]:
        """From an environment in a process of its own, so that no session is touched."""
        with (
            running(TASK_CODE, self.recipe.label, TO_BUILD),
            closing(IsolatedPlayer(self.recipe, 0, None)) as player,
        ):
            player.reset(0)
            return list(player.render().shape)

    def draw(self, task: Task, questions: Array) -> None:
        assert isinstance(task, Lanes)
        for asked in questions:
            frame, (height, width, _) = task.render(asked["lane"]), asked["frame"].shape
            if frame.shape != asked["frame"].shape:
                down, across = np.arange(height) * len(frame), np.arange(width) * frame.shape[1]
                frame = frame[down // height][:, across // width]
            asked["frame"] = frame

    def remarks(self) -> list[str]:
        parts = ", ".join(map(repr, self.found.left_out))
        return [f"Text is left out of the observations: {parts}."] if parts else []

    def users_code(self) -> UsersCode:
        given = unpack(self.objects)[1] if self.objects else {}
        found = self.findings
        habits = (found.isolated, found.repeats) if found else ()
        arguments = [self.kwargs | given, self.entry_point, msgspec.to_builtins(self.wrappers)]
        return UsersCode(TASK_CODE, arguments, self.recipe.module, self.folder, *habits)

    def isolated(self) -> Self:
        return replace(self, findings=replace(self.found, isolated=True))

    def imposed_cap(self) -> bool:
        return self.found.own_limit is None or self.found.step_cap < self.found.own_limit

    def can_evaluate(self, in_steps: bool) -> bool:
        return self.found.way_to_evaluate(in_steps) is not None

    def defaults(self) -> dict[str, dict[str, Any]]:
        return suited_defaults(self.world(), self.found)

    def good_reward(self) -> float | None:
        return self.found.good_reward

    def good_episodes_are_long(self) -> bool:
        return self.found.usual_reward > 0

    def bytes_per_lane(self) -> int:
        forks = self.found.isolated + ("fork" in (self.found.evaluation, self.found.interruption))
        return 2 * self.found.size + forks * FORK_BYTES  # one more is made for evaluation

    def _registered(self) -> Any:
        """What this process has registered under an ID that names no module."""
        if ":" in self.id or is_reference(self.entry_point):
            return None
        import gymnasium

        try:
            return gymnasium.spec(self.id)
        except gymnasium.error.Error as error:
            if self.entry_point or self.recipe.module:
                return None
            own = f'For your own, name its module too: "gym:my_module:{self.id}".'
            raise BadInput(f"task gym:{self.id}: {error} {own}") from None
