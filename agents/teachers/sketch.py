"""Lets teachers that lay tiles over the state teach on images too.

They are shown three random projections of the state, scaled to length 1. States that are alike have
sketches that are alike, which is all that tiles need (Datar et al. 2004).
"""

from typing import Any

import numpy as np

from ...protocol import rows
from ...protocol.support.arrays import Array
from ...protocol.world import World

DIMENSIONS, REACH = 3, 3.0  # over directions, a projection is normal with a deviation of 1


def tiled_world(world: World) -> World:
    """The world as such a teacher sees it."""
    if world.is_vector:
        return world
    bounds = [-REACH] * DIMENSIONS, [REACH] * DIMENSIONS
    return World(world.actions, *bounds, False, world.step_cap, masked=world.masked)


class Sketcher:
    def __init__(self, world: World) -> None:
        self.world = world
        self.directions = np.random.default_rng(0).normal(size=(DIMENSIONS, world.dimensions))

    def states(self, states: Array) -> Array:
        if self.world.is_vector:
            return states
        # One at a time, since a product of matrices rounds differently for each number of rows.
        vectors = (own.astype(float) for own in self.world.flat(states))
        sketches = [self.directions @ own / (np.linalg.norm(own) or 1.0) for own in vectors]
        return np.reshape(sketches, (len(states), DIMENSIONS))


class SketchingChooser:
    """An `AdviceChooser` whose rule is shown sketches."""

    def __init__(self, chooser: Any, world: World, in_steps: bool) -> None:
        self.chooser, self.sketcher = chooser, Sketcher(world)
        self.row = rows.question(tiled_world(world), in_steps)

    def decide(self, questions: Array) -> None:
        sketched = np.zeros(len(questions), self.row)
        for name in set(self.row.names or ()) - {"state", "frame"}:
            sketched[name] = questions[name]
        sketched["state"] = self.sketcher.states(questions["state"])
        self.chooser.decide(sketched)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.chooser, name)
