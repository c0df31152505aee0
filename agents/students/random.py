"""A student that acts at random, follows advice, and learns nothing.

It is the baseline of random play, and the student that an expert leads when the expert is scored.
"""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent
from ...protocol.support.arrays import Array, layout
from ...protocol.support.jit import kernel
from ...protocol.support.masks import any_allowed
from ...protocol.support.rng import STREAM, uniform
from ...protocol.support.seeds import derive_seed
from .base import StudentSettings

_LANE = layout(("intended", "i8"), ("stream", *STREAM), ("evaluation_stream", *STREAM))


class RandomStudent(NamedTuple):
    actions: int
    lanes: Array

    @kernel
    def announce(self, observations: Array, announcements: Array) -> None:
        for i, seen in enumerate(observations):
            lane = self.lanes[seen.lane]
            stream = lane.evaluation_stream if seen.evaluating else lane.stream
            lane.intended = any_allowed(seen.mask, self.actions, uniform(stream))
            announcements[i].action = lane.intended

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for i, seen in enumerate(observations):
            steps[i].action = bound_action(self.lanes[seen.lane].intended, advice[i])

    @kernel
    def act(self, observations: Array, steps: Array) -> None:
        self.announce(observations, steps)


class Random(StudentSettings, frozen=True, kw_only=True):
    fewest_lanes: ClassVar[int] = 256

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        seeds = [lane.seed for lane in begin.brief.lanes]
        own = np.zeros(len(seeds), _LANE)
        own["stream"][:, 0] = seeds
        own["evaluation_stream"][:, 0] = [derive_seed(seed, "evaluation") for seed in seeds]
        return BuiltStudent(RandomStudent(begin.world.actions, own))
