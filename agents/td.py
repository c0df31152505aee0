"""Sarsa(λ) and Watkins's Q(λ) on binary features, for students and for teachers that learn.

For each step: put the active features in `lanes[lane].active`, then `evaluate`, `choose`, `learn`
from the transition that led here, and `take` the action or `end_episode`.
"""

from typing import NamedTuple

import numpy as np

from ..protocol.support.arrays import Array, layout
from ..protocol.support.jit import inline, kernel
from ..protocol.support.masks import RULED_OUT, any_allowed, rule_out
from ..protocol.support.rng import STREAM, uniform
from .weights import Weights, zero_weights

BLOWN_UP = 1e6


class TD(NamedTuple):
    weights: Weights
    lanes: Array

    @kernel
    def evaluate(self, number: int, mask: Array) -> None:
        lane = self.lanes[number]
        for action in range(len(lane.q)):
            lane.q[action] = lane.initial_q + self.weights.value(number, lane.active, action)
        rule_out(mask, lane.q)

    @kernel
    def choose(self, number: int, explores: bool, mask: Array) -> int:
        """An ε-greedy action, or a greedy one."""
        lane = self.lanes[number]
        draw = uniform(lane.stream) if explores else 1.0
        if draw < lane.epsilon:
            return any_allowed(mask, len(lane.q), draw / lane.epsilon)
        return best_action(lane.q)

    @kernel
    def learn(self, number: int, reward: float, action: int, terminated: bool) -> None:
        """Eq. 12, for the transition that ended here, where `action` comes next."""
        lane = self.lanes[number]
        future = lane.q[best_action(lane.q) if lane.off_policy else action]
        lane.earned += abs(reward)
        error = reward + (0.0 if terminated else lane.gamma * future) - lane.previous_q
        self.weights.reinforce(number, lane.step_size * error)
        strays = lane.q[action] < future
        self.weights.decay(number, 0.0 if strays else lane.gamma * lane.trace_decay)

    @kernel
    def take(self, number: int, action: int) -> None:
        lane = self.lanes[number]
        value = self.weights.mark(number, lane.active, action, lane.replacing)
        lane.previous_q = lane.initial_q + value

    @kernel
    def end_episode(self, number: int) -> None:
        self.weights.decay(number, 0.0)

    @kernel
    def diverged(self, number: int) -> bool:
        """Whether its latest value is out of all proportion to every reward that it has seen."""
        lane = self.lanes[number]
        return not abs(lane.previous_q) <= BLOWN_UP * (1 + abs(lane.initial_q) + lane.earned)


@inline
def best_action(values: Array) -> int:
    """Ties go to the first."""
    best, highest = 0, values[0]
    for action in range(1, len(values)):
        if values[action] > highest:
            best, highest = action, values[action]
    return best


@inline
def importance(values: Array) -> float:
    """I(s) = max Q - min Q (Clouse 1997), over the actions that are allowed."""
    lowest, highest = np.inf, -np.inf
    for value in values:
        if value != RULED_OUT:
            lowest, highest = min(lowest, value), max(highest, value)
    return float(highest - lowest)


def blank_td(seeds: list[int], features: int, active: int, actions: int) -> TD:
    """Learners that know nothing. The caller fills in each lane's settings."""
    lane = layout(
        *[(setting, "f8") for setting in ("epsilon", "step_size", "gamma", "trace_decay")],
        ("initial_q", "f8"),
        ("previous_q", "f8"),
        ("earned", "f8"),  # the sizes of all its rewards together
        ("q", "f8", (actions,)),
        ("stream", *STREAM),
        ("active", "u4", (active,)),
        ("off_policy", "i4"),
        ("replacing", "i4"),
    )
    lanes = np.zeros(len(seeds), lane)
    lanes["stream"][:, 0] = seeds
    return TD(zero_weights(len(seeds), features, actions), lanes)
