"""A batch of Gymnasium environments as the task: one player for each lane."""

import math
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Any, Literal

import numpy as np

from ...protocol.errors import Fault
from ...protocol.rows import UNKNOWN_BYTE
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.forked import Forked
from ...protocol.support.user_code import (
    TO_BUILD,
    TO_CALL,
    ChanceGuard,
    check_unchanged,
    one_by_one,
    running,
)
from .checks import Step, check_state, checked, outside
from .findings import Evaluation, Findings
from .player import Player
from .recipe import Recipe

Success = Literal["auto", "terminating", "arriving", "surviving", "rewarded"]


class IsolatedPlayer:
    """A player in a process of its own, which imports the user's module afresh."""

    def __init__(self, recipe: Recipe, seed: int, evaluation: Evaluation | None) -> None:
        fork = Forked(partial(Player, recipe, seed, evaluation, isolated=True), recipe.label)
        self.step, self.close = partial(fork.call, "checked_step"), fork.close
        self.reset = partial(fork.call, "checked_reset")


class Lanes:
    def __init__(self, recipe: Recipe, found: Findings, success: Success, seeds: list[int]) -> None:
        self.label, self.found, self.success = recipe.label, found, success
        self.space = (np.array(found.low), np.array(found.high)) if found.discrete else None
        self.players: list[Any] = []
        with running(TASK_CODE, self.label, TO_BUILD):
            if found.isolated:  # once here, so that no fork has to
                for library in ["gymnasium", *["torch"] * found.uses_torch]:
                    import_module(library)
            for seed in one_by_one(seeds):
                if found.isolated:
                    self.players.append(IsolatedPlayer(recipe, seed, found.evaluation))
                else:
                    self.players.append(Player(recipe, seed, found.evaluation, isolated=False))
            self.shared = None if found.isolated else self.players[0].module_state(found.counters)
        self.guard = ChanceGuard("task")

    def advance(self, observations: Array, actions: Array) -> None:
        players, chosen = self.players, (actions + self.found.first_action).tolist()
        moments = [observations[name].tolist() for name in ("lane", "step", "evaluating")]
        starting = 0 in moments[1]  # which may make an environment
        with running(TASK_CODE, self.label, TO_BUILD if starting else TO_CALL):
            steps = [
                players[lane].step(chosen[lane]) if step else players[lane].reset(evaluating)
                for lane, step, evaluating in one_by_one(zip(*moments, strict=True))
            ]
        if not self._write(steps, observations):  # rarely: so look at each, and name any fault
            steps = [checked(step, self.label) for step in steps]
            for state, *_ in steps:
                check_state(state, self.found.form, self.space, self.label)
            self._write(steps, observations)

        if self.shared:
            check_unchanged(self.shared, "task")
        observations["success"] = False
        ended = np.flatnonzero(observations["terminated"] | observations["truncated"]).tolist()
        for row in ended:
            observations[row].success = self._success(*steps[row][1:])
        if ended:  # before any session can finish
            self.guard.check()

    def close(self) -> None:
        with suppress(Fault), running(TASK_CODE, self.label), ExitStack() as closing_all:
            for player in self.players:
                closing_all.callback(player.close)

    def _write(self, steps: list[Step], observations: Array) -> bool:
        """Whether all were as they should be."""
        states = observations["state"]
        try:
            given, rewards, terminated, truncated, infos = zip(*steps, strict=True)
            states[:] = np.reshape(given, states.shape)
            observations["reward"] = rewards
            observations["terminated"], observations["truncated"] = terminated, truncated
        except (TypeError, ValueError):
            return False
        sound = math.isfinite(observations["reward"].sum() + states.sum()) and None not in infos
        return sound and not (self.space and outside(states, *self.space))

    def _success(self, reward: Any, terminated: bool, _: bool, info: Any) -> int:
        if "is_success" in info:
            return bool(info["is_success"])
        if self.success == "auto":
            return UNKNOWN_BYTE
        worst = -math.inf if self.found.worst_step is None else self.found.worst_step
        return bool(
            {
                "terminating": terminated,
                "arriving": terminated and reward >= worst,
                "surviving": not terminated,
                "rewarded": reward > 0,
            }[self.success]
        )
