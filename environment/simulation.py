"""Plays a compiled model of a task in many lanes."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..protocol.roles import Task
from ..protocol.support.arrays import Array, layout
from ..protocol.support.jit import copy, kernel
from ..protocol.support.rng import STREAM
from ..protocol.support.seeds import derive_seed
from ..protocol.world import World


class Model(Protocol):
    """Deterministic dynamics, as kernels."""

    def start(self, state: Array, stream: Array, episode: int) -> None:
        """Write a start state."""

    def move(self, state: Array, action: int, episode: int) -> tuple[float, bool, bool]:
        """Move `state` in place. Returns the reward, whether that ends it, and whether well."""


class Changing(NamedTuple):
    """Dynamics that give way to others at an episode."""

    before: Model
    after: Model
    change_at: int

    @kernel
    def start(self, state: Array, stream: Array, episode: int) -> None:
        model = self.before if episode < self.change_at else self.after
        model.start(state, stream, episode)

    @kernel
    def move(self, state: Array, action: int, episode: int) -> tuple[float, bool, bool]:
        model = self.before if episode < self.change_at else self.after
        return model.move(state, action, episode)


class Simulation(NamedTuple):
    model: Model
    lanes: Array  # [lane]: for training, and for evaluation

    @kernel
    def advance(self, observations: Array, actions: Array) -> None:
        for seen in observations:
            lane = self.lanes[seen.lane, seen.evaluating]
            if seen.step == 0:
                self.model.start(lane.state, lane.stream, seen.episode)
                seen.reward, seen.terminated, seen.success = 0.0, False, False
            else:
                outcome = self.model.move(lane.state, actions[seen.lane], seen.episode)
                seen.reward, seen.terminated, seen.success = outcome
            seen.truncated = False
            copy(lane.state, seen.state)
            for coordinate in seen.state:
                if not math.isfinite(coordinate):
                    seen.reward = math.nan  # which the referee refuses


class LookingAhead(NamedTuple):
    """A simulation that also shows where each action would lead, with no side effect."""

    simulation: Simulation

    @kernel
    def advance(self, observations: Array, actions: Array) -> None:
        self.simulation.advance(observations, actions)
        for seen in observations:
            for action in range(len(seen.goals)):
                successor = seen.successors[action]
                copy(seen.state, successor)
                seen.goals[action] = self.simulation.model.move(successor, action, seen.episode)[2]


def simulate(model: Model, world: World, seeds: list[int], look_ahead: bool) -> Task:
    lane = layout(("state", "f8", (world.dimensions,)), ("stream", *STREAM))
    lanes = np.zeros((len(seeds), 2), lane)
    lanes["stream"][:, :, 0] = [(seed, derive_seed(seed, "evaluation")) for seed in seeds]
    simulation = Simulation(model, lanes)
    return LookingAhead(simulation) if look_ahead else simulation
