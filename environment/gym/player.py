"""One session's environment, and the stand-in on which its student is evaluated."""

import copy
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, cast

import numpy as np

from ...protocol.support.arrays import Array
from ...protocol.support.forked import Forked
from ...protocol.support.module_state import ModuleState
from ...protocol.support.seeds import seed_global_generators, users_seed
from .checks import Step, checked, misfit
from .findings import Evaluation
from .recipe import Environment, Recipe, layers

_RUNNING_STATISTICS = {"obs_rms", "return_rms"}  # of Gymnasium's normalising wrappers


class Player:
    """Each episode gets a seed, the same in every condition."""

    def __init__(
        self, recipe: Recipe, seed: int, evaluation: Evaluation | None, isolated: bool
    ) -> None:
        self.recipe, self.seed, self.evaluation = recipe, seed, evaluation
        self.isolated = isolated  # it has the process, and so its global generators, to itself
        self.started = [0, 0]  # episodes, and evaluations
        self.stand_in: Any = None
        self.environment = self._make()
        self.step: list[Callable[[int], Step]] = [self.environment.step] * 2  # by `evaluating`
        self.own_state = self.module_state() if isolated else None

    def module_state(self, harmless: Collection[str] = ()) -> ModuleState:
        return ModuleState((type(own).__module__ for own in layers(self.environment)), harmless)

    def reset(self, evaluating: int) -> Step:
        self.started[evaluating] += 1
        seed = users_seed(self.seed, evaluating, self.started[evaluating])
        if evaluating and self.evaluation == "fork":
            self._drop_stand_in()
            self.stand_in = Forked(partial(_Borrowed, self), self.recipe.label)
            self.step[evaluating] = partial(self.stand_in.call, "step")
            return cast(Step, self.stand_in.call("start", seed))
        self.seed_generators(seed)
        environment = self._for_evaluation() if evaluating else self.environment
        self.step[evaluating] = environment.step
        return _started(environment, seed, self.recipe.label)

    def seed_generators(self, seed: int) -> None:
        if self.isolated and self.own_state:
            seed_global_generators(seed)
            self.own_state.seed_generators(seed)

    def render(self) -> Array:
        """The mode is set for this call alone, since some tasks play differently in it."""
        inner = self.environment.unwrapped
        before, inner.render_mode = inner.render_mode, "rgb_array"
        frame: Array = np.array(self.environment.render())
        inner.render_mode = before
        if frame.ndim != 3 or frame.shape[2] < 3:
            raise misfit(self.recipe.label, f"render must return an RGB image, not {frame!r:.60}")
        shares = frame.dtype.kind == "f" and frame.max() <= 1
        return (frame[..., :3] * (255 if shares else 1)).astype(np.uint8)

    def checked_reset(self, evaluating: int) -> Step:
        return checked(self.reset(evaluating), self.recipe.label)

    def checked_step(self, evaluating: int, action: int) -> Step:
        return checked(self.step[evaluating](action), self.recipe.label)

    def close(self) -> None:
        self._drop_stand_in()
        self.environment.close()

    def _make(self) -> Environment:
        if self.isolated:
            self.recipe.registration()  # so that torch, if it is used, is there to be seeded
            seed_global_generators(self.seed)
        environment = self.recipe.make()
        for space in (environment.action_space, environment.observation_space):
            space.seed(users_seed(self.seed, "spaces"))
        return environment

    def _for_evaluation(self) -> Any:
        """An environment that knows what the training one knows, and cannot change it."""
        if self.evaluation == "same":
            return self.environment
        if self.evaluation == "second":
            self.stand_in = self.stand_in or self._make()
            for own, trained in zip(layers(self.stand_in), layers(self.environment), strict=True):
                for statistics in _RUNNING_STATISTICS & vars(trained).keys():
                    setattr(own, statistics, getattr(trained, statistics))
            return _frozen(self.stand_in)
        return _frozen(copy.deepcopy(self.environment))

    def _drop_stand_in(self) -> None:
        stand_in, self.stand_in = self.stand_in, None
        if stand_in is not None:
            stand_in.close()


def _frozen(environment: Environment) -> Environment:
    for layer in layers(environment):
        if _RUNNING_STATISTICS & vars(layer).keys():
            layer.update_running_mean = False
    return environment


def _started(environment: Environment, seed: int, label: str) -> Step:
    start = environment.reset(seed=seed)
    if not (isinstance(start, tuple) and len(start) == 2):
        raise misfit(label, f"reset must return a state and an info, not {start!r:.60}")
    return start[0], 0.0, False, False, start[1]


class _Borrowed:
    """The training environment in a fork, which must leave it open."""

    def __init__(self, player: Player) -> None:
        self.player, self.label = player, player.recipe.label
        self.environment = _frozen(player.environment)

    def start(self, seed: int) -> Step:
        self.player.seed_generators(seed)
        return checked(_started(self.environment, seed, self.label), self.label)

    def step(self, action: int) -> Step:
        return checked(self.environment.step(action), self.label)

    def close(self) -> None:
        pass
