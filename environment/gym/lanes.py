"""A batch of Gymnasium environments as the task: one player for each lane."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Any, Literal

from msgspec.structs import replace

from ...protocol.errors import Fault
from ...protocol.rows import UNKNOWN_BYTE
from ...protocol.specs import Batch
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
from ...protocol.world import World
from .checks import Step, write_steps
from .findings import Evaluation, Findings
from .player import Player
from .recipe import Recipe

CHECK_EVERY = 64  # ticks, for draws from a global generator

Success = Literal["auto", "terminating", "arriving", "surviving", "rewarded"]


class IsolatedPlayer:
    """A player in a process of its own, which imports the user's module afresh."""

    def __init__(self, recipe: Recipe, seed: int, evaluation: Evaluation | None) -> None:
        fork = Forked(partial(Player, recipe, seed, evaluation, isolated=True), recipe.label)
        self.step = [partial(fork.call, "checked_step", evaluating) for evaluating in (0, 1)]
        self.reset, self.close = partial(fork.call, "checked_reset"), fork.close
        self.render = partial(fork.call, "render")


class Lanes:
    def __init__(
        self, recipe: Recipe, found: Findings, world: World, success: Success, batch: Batch
    ) -> None:
        self.label, self.found, self.success = recipe.label, found, success
        self.world = replace(world, low=found.low, high=found.high)  # whatever the user tiles
        self.in_steps, evaluation = bool(batch.steps), found.way_to_evaluate(bool(batch.steps))
        self.players: list[Any] = []
        with running(TASK_CODE, self.label, TO_BUILD):
            if found.isolated:  # once here, so that no fork has to
                for library in ["gymnasium", *["torch"] * found.uses_torch]:
                    import_module(library)
            for seed in one_by_one(batch.seeds):
                if found.isolated:
                    self.players.append(IsolatedPlayer(recipe, seed, evaluation))
                else:
                    self.players.append(Player(recipe, seed, evaluation, isolated=False))
            self.shared = None if found.isolated else self.players[0].module_state(found.counters)
        self.guard: ChanceGuard | None = None
        self.ticks, self.last_episode = 0, batch.episodes - 1

    def advance(self, observations: Array, actions: Array) -> None:
        players, chosen = self.players, (actions + self.found.first_action).tolist()
        moments = [observations[name].tolist() for name in ("lane", "step", "evaluating")]
        starting = 0 in moments[1]  # which may make an environment
        finishing = self.in_steps and 1 in observations["truncated"].tolist()
        self.guard = self.guard or ChanceGuard("task")  # the agents may have loaded code till now
        with running(TASK_CODE, self.label, TO_BUILD if starting else TO_CALL):
            steps: Sequence[Step] = [
                players[lane].step[evaluating](chosen[lane])
                if step
                else players[lane].reset(evaluating)
                for lane, step, evaluating in one_by_one(zip(*moments, strict=True))
            ]
        steps = write_steps(steps, observations, self.world, self.label)
        if self.shared:
            check_unchanged(self.shared, "task")
        successes, episodes = observations["success"], observations["episode"]
        successes[:] = False
        ended = (observations["terminated"] | observations["truncated"]).nonzero()[0].tolist()
        for row in ended:
            successes[row] = self._success(*steps[row][1:])

        # A check takes as long as ten cheap steps. It must come before any session can finish.
        self.ticks += 1
        last = (moments[2][row] or episodes[row] == self.last_episode for row in ended)
        if finishing or any(last) or self.ticks % CHECK_EVERY == 0:
            self.guard.check()

    def close(self) -> None:
        with suppress(Fault), running(TASK_CODE, self.label), ExitStack() as closing_all:
            for player in self.players:
                closing_all.callback(player.close)

    def render(self, lane: int) -> Array:
        with running(TASK_CODE, self.label, TO_BUILD):
            frame: Array = self.players[lane].render()
        return frame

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
