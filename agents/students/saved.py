"""A student that an earlier run saved. It acts greedily, follows advice, and learns nothing."""

from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent
from ...protocol.support.arrays import Array
from ...protocol.support.jit import bind, kernel
from ...protocol.support.masks import rule_out
from ...protocol.support.settings import beside
from ..experts import Expert, open_expert
from ..td import best_action
from .base import StudentSettings


class Greedy(NamedTuple):
    values: Array  # [row, action]

    @kernel
    def best_actions(self, observations: Array, answers: Array) -> None:
        for i, seen in enumerate(observations):
            rule_out(seen.mask, self.values[i])
            answers[i].action = best_action(self.values[i])

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for i in range(len(observations)):
            steps[i].action = bound_action(best_action(self.values[i]), advice[i])


class SavedStudent:
    def __init__(self, policy: Expert, lanes: int, actions: int) -> None:
        self.policy, self.greedy = bind(policy), Greedy(np.zeros((lanes, actions)))
        self.everywhere, self.follow = np.ones(lanes, np.uint8), bind(self.greedy).follow

    def announce(self, observations: Array, announcements: Array) -> None:
        self.policy.appraise(observations, self.everywhere[: len(observations)], self.greedy.values)
        self.greedy.best_actions(observations, announcements)

    def act(self, observations: Array, steps: Array) -> None:
        self.announce(observations, steps)


class Saved(StudentSettings, frozen=True, kw_only=True):
    compiled: ClassVar[bool] = False
    fewest_lanes: ClassVar[int] = 64

    load: str

    def resolved(self, folder: Path) -> Self:
        return replace(self, load=beside(folder, self.load))

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        (file,) = begin.brief.files.values()
        policy = open_expert(file, begin.world, [])
        return BuiltStudent(SavedStudent(policy, len(lanes), begin.world.actions))

    def batch_key(self) -> Hashable:
        return Saved, self.load

    def policy_file(self) -> str:
        return self.load
