"""One session's environment, and the stand-in on which its student is evaluated."""

import copy
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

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
        self.step: Callable[[int], Step] = self.environment.step
        self.own_state = self.module_state() if isolated else None

    def module_state(self, harmless: Collection[str] = ()) -> ModuleState:
        return ModuleState((type(own).__module__ for own in layers(self.environment)), harmless)

    def reset(self, evaluating: int) -> Step:
        self.started[evaluating] += 1
        seed = users_seed(self.seed, evaluating, self.started[evaluating])
        if self.isolated and self.own_state:
            seed_global_generators(seed)
            self.own_state.seed_generators(seed)
        environment = self._for_evaluation() if evaluating else self.environment
        self.step = environment.step
        start = environment.reset(seed=seed)
        if not (isinstance(start, tuple) and len(start) == 2):
            problem = f"reset must return a state and an info, not {start!r:.60}"
            raise misfit(self.recipe.label, problem)
        return start[0], 0.0, False, False, start[1]

    def checked_reset(self, evaluating: int) -> Step:
        return checked(self.reset(evaluating), self.recipe.label)

    def checked_step(self, action: int) -> Step:
        return checked(self.step(action), self.recipe.label)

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
        self._drop_stand_in()
        if self.evaluation == "copy":
            return _frozen(copy.deepcopy(self.environment))
        self.stand_in = _InAFork(Forked(partial(_Borrowed, self.environment), self.recipe.label))
        return self.stand_in

    def _drop_stand_in(self) -> None:
        stand_in, self.stand_in = self.stand_in, None
        if stand_in is not None:
            stand_in.close()


def _frozen(environment: Environment) -> Environment:
    for layer in layers(environment):
        if _RUNNING_STATISTICS & vars(layer).keys():
            layer.update_running_mean = False
    return environment


class _Borrowed:
    """The training environment in a fork, which must leave it open."""

    def __init__(self, environment: Environment) -> None:
        self.environment = _frozen(environment)

    def reset(self, seed: int) -> tuple[Any, Any]:
        return self.environment.reset(seed=seed)[0], {}

    def step(self, action: int) -> Step:
        return checked(self.environment.step(action), "task")

    def close(self) -> None:
        pass


class _InAFork(NamedTuple):
    fork: Forked

    def reset(self, seed: int) -> Any:
        return self.fork.call("reset", seed)

    def step(self, action: int) -> Any:
        return self.fork.call("step", action)

    def close(self) -> None:
        self.fork.close()
