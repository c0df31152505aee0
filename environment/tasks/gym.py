"""Any Gymnasium environment with discrete actions, as `task = "gym:ID"`."""

import json
import math
import weakref
from pathlib import Path
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from msgspec import field
from msgspec.structs import replace

from ...protocol.errors import BadInput, Fault
from ...protocol.specs import World
from ...protocol.support.arrays import Array
from ...protocol.support.rng import derive_seed
from ...protocol.support.settings import Count, Number, beside
from ...protocol.support.user_modules import import_beside
from .base import TaskSettings
from .gym_survey import Environment, Survey, suited_defaults, survey

USUAL_STEP_CAP = 500  # for an environment with no time limit of its own
_SURVEYS: dict[str, tuple[object, Survey]] = {}


class Environments:
    """One environment for each lane. Each episode gets a seed, the same in every condition."""

    def __init__(self, settings: "Gym", seeds: list[int], worst_step: float) -> None:
        self.settings, self.seeds, self.worst_step = settings, seeds, worst_step
        self.environments = [settings.make() for _ in seeds]
        self.first_action = getattr(self.environments[0].action_space, "start", 0)
        self.started = np.zeros((len(seeds), 2), int)  # episodes, and evaluations
        for environment in self.environments:
            weakref.finalize(self, environment.close)

    def advance(self, observations: Array, actions: Array) -> None:
        chosen = (actions + self.first_action).tolist()
        moments = zip(
            *(observations[n].tolist() for n in ("lane", "step", "evaluating")), strict=True
        )
        try:
            outcomes = [
                self.environments[lane].step(chosen[lane]) if step else self._reset(lane, trial)
                for lane, step, trial in moments
            ]
            states, rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
            observations["state"] = np.reshape(states, observations["state"].shape)
            observations["reward"] = rewards
        except Exception as error:
            raise Fault(f"the task {self.settings.id} failed: {error!r}") from error
        observations["terminated"], observations["truncated"] = terminated, truncated
        observations["success"] = False
        for row in np.flatnonzero(observations["terminated"] | observations["truncated"]):
            ends, reward = terminated[row], rewards[row]
            rules = {
                "terminating": ends,
                "arriving": ends and reward >= self.worst_step,
                "surviving": not ends,
                "rewarded": reward > 0,
            }
            observations[row].success = infos[row].get("is_success", rules[self.settings.success])

    def _reset(self, lane: int, evaluating: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.started[lane, evaluating] += 1
        seed = derive_seed(self.seeds[lane], evaluating, int(self.started[lane, evaluating]))
        state, info = self.environments[lane].reset(seed=seed)
        return state, 0.0, False, False, info


class Gym(TaskSettings, frozen=True, kw_only=True):
    """What is left out is filled in by `resolved`, from the environment and a survey of it."""

    id: str  # "module:ID" imports the module first
    kwargs: dict[str, Any] = field(default_factory=dict)
    step_cap: Count | None = None
    low: list[Number] | None = None  # the box that is tiled
    high: list[Number] | None = None
    success: Literal["auto", "terminating", "arriving", "surviving", "rewarded"] = "auto"
    folder: str = "."  # searched for modules, after the installed packages
    entry_point: str | None = None  # registers an ID that only the calling script knows

    def make(self) -> Environment:
        return gymnasium.make(
            self.id, max_episode_steps=self.step_cap, disable_env_checker=True, **self.kwargs
        )

    def resolved(self, folder: Path) -> Self:
        task = replace(self, folder=beside(folder, self.folder))._completed()
        found = task._survey()
        low, high = task.low or found.low, task.high or found.high
        if not len(low) == len(high) == len(found.low) or np.greater(low, high).any():
            raise BadInput(f"task.low and task.high need {len(found.low)} numbers each, low first")
        success = found.success if task.success == "auto" else task.success
        return replace(task, low=low, high=high, success=success)

    def default_name(self, kind: str) -> str:
        return f"{kind}:{self.id}"

    def world(self) -> World:
        assert self.low and self.high and self.step_cap
        found = self._survey()
        return World(found.actions, self.low, self.high, found.discrete, self.step_cap)

    def build(self, seeds: list[int], look_ahead: bool) -> Environments:
        return Environments(self, seeds, self._survey().worst_step)

    def defaults(self) -> dict[str, dict[str, Any]]:
        return suited_defaults(self.world(), self._survey().usual_reward)

    def good_reward(self) -> float:
        threshold = gymnasium.spec(self.id.split(":")[-1]).reward_threshold
        return -math.inf if threshold is None else threshold

    def bytes_per_lane(self) -> int:
        return self._survey().size

    def _register(self) -> None:
        module, _, name = self.id.rpartition(":")
        if module := module or (self.entry_point or "").partition(":")[0]:
            import_beside(self.folder, module)
        if self.entry_point and name not in gymnasium.registry:
            gymnasium.register(name, self.entry_point)

    def _completed(self) -> Self:
        """With all that another process needs to make the same environment."""
        try:
            self._register()
            spec = gymnasium.spec(self.id.split(":")[-1])
        except Exception as error:
            own = f' For your own, name its module too: "gym:my_module:{self.id}".'
            raise BadInput(f"task gym:{self.id}: {error}{own * (':' not in self.id)}") from error
        task = replace(self, step_cap=self.step_cap or spec.max_episode_steps or USUAL_STEP_CAP)
        entry: Any = spec.entry_point
        entry = entry if isinstance(entry, str) else f"{entry.__module__}:{entry.__qualname__}"
        if ":" in self.id:
            return task
        if entry.startswith("__main__") or "<" in entry:
            raise BadInput(
                f"task gym:{self.id} runs in a process of its own: define its class at the top "
                "level of a module, not in the script or notebook"
            )
        if spec.additional_wrappers or not _is_plain(spec.kwargs):
            raise BadInput(
                f"task gym:{self.id} is registered with wrappers or objects, which cannot travel "
                f'to its process: name the module that registers it, as "gym:my_module:{self.id}"'
            )
        return replace(task, entry_point=entry, kwargs=spec.kwargs | self.kwargs)

    def _survey(self) -> Survey:
        self._register()
        key = repr((self.id, self.kwargs, self.step_cap, self.folder))
        spec = gymnasium.registry.get(self.id.split(":")[-1])  # a new one, if the module is new
        if key not in _SURVEYS or _SURVEYS[key][0] is not spec:
            _SURVEYS[key] = spec, survey(self.make, self.id)
        return _SURVEYS[key][1]


def _is_plain(value: object) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True
