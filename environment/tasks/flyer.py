"""The flyer: reach a place on little energy (the example of Montagne, Delepoulle and Preux).

Actions: coast, then thrust along +x, -x, +y, -y, +z and -z. A reward is minus the energy used.
"""

import math
from typing import Any, Literal, NamedTuple

from ...protocol.support.arrays import Array
from ...protocol.support.jit import inline, kernel
from ...protocol.support.rng import uniform
from ...protocol.support.settings import Count
from ...protocol.world import World
from ..simulation import Model
from .base import Changeable
from .canvas import BLUE, GROUND, INK, ORANGE, Canvas

X, Y, Z, VX, VY, VZ, ENERGY = range(7)
BOX = (10.0, 10.0, 4.0)
START = (1.0, 1.0, 2.0)
TARGET, TARGET_RADIUS, TARGET_HEIGHT = (8.0, 8.0), 1.0, 1.5
PILLAR, PILLAR_RADIUS = (4.5, 4.5), 1.5
WALL_X, WALL_Y = (4.0, 5.0), (2.0, 7.0)
THRUST, INERTIA, GRAVITY = 0.1, 0.8, 0.01

CHANGES: dict[str, dict[str, Any]] = {
    "wind": {"drift": (-0.03, 0.02, -GRAVITY)},
    "pillar": {"pillar": True},
    "wall": {"wall": True},
    "new-starts": {"starts_anywhere": True},
}


class Flight(NamedTuple):
    energy: float
    drift: tuple[float, float, float] = (0.0, 0.0, -GRAVITY)
    pillar: bool = False
    wall: bool = False
    starts_anywhere: bool = False

    @kernel
    def start(self, state: Array, stream: Array, episode: int) -> None:
        for axis in range(3):
            state[axis], state[VX + axis] = START[axis], 0.0
        state[ENERGY] = self.energy
        while self.starts_anywhere:
            state[X], state[Y] = BOX[X] * uniform(stream), BOX[Y] * uniform(stream)
            state[Z] = 1 + 2 * uniform(stream)
            if distance(state, TARGET) >= 3:
                break

    @kernel
    def move(self, state: Array, action: int, episode: int) -> tuple[float, bool, bool]:
        old_x, old_y = state[X], state[Y]
        for axis in range(3):
            thrust = THRUST * (int(action == 2 * axis + 1) - int(action == 2 * axis + 2))
            velocity = INERTIA * state[VX + axis] + thrust + self.drift[axis]
            position = state[axis] + velocity
            state[axis] = min(max(position, 0.0), BOX[axis])
            state[VX + axis] = velocity if state[axis] == position else 0.0
        if (self.pillar and in_pillar(state)) or (self.wall and in_wall(state)):
            state[X], state[Y], state[VX], state[VY] = old_x, old_y, 0.0, 0.0

        needed = 2.0 if action else 1.0
        used = min(needed, state[ENERGY])  # so every failure costs the same: all that it had
        state[ENERGY] -= used
        there = distance(state, TARGET) <= TARGET_RADIUS and state[Z] <= TARGET_HEIGHT
        arrived = there and used == needed
        return -used, arrived or state[ENERGY] == 0, arrived


@inline
def distance(state: Array, place: tuple[float, float]) -> float:
    """Along the ground."""
    return math.sqrt((state[X] - place[X]) ** 2 + (state[Y] - place[Y]) ** 2)


@inline
def in_pillar(state: Array) -> bool:
    return distance(state, PILLAR) < PILLAR_RADIUS


@inline
def in_wall(state: Array) -> bool:
    return bool(WALL_X[0] < state[X] < WALL_X[1] and WALL_Y[0] < state[Y] < WALL_Y[1])


class Flyer(Changeable, frozen=True, kw_only=True):
    energy: Count = 400  # also the step cap, since a step uses at least 1
    change: Literal["none", "wind", "pillar", "wall", "new-starts"] = "none"

    def world(self) -> World:
        # Top speeds are (thrust + drift) / (1 - inertia): sideways, with the wind behind it.
        low, high = [0.0, 0.0, 0.0, -0.65, -0.5, -0.55, 0.0], [*BOX, 0.5, 0.6, 0.45, self.energy]
        return World(7, low, list(map(float, high)), False, self.energy)

    def state_names(self) -> list[str]:
        return ["x", "y", "z", "x velocity", "y velocity", "z velocity", "Energy"]

    def goal(self) -> str:
        return "fly to the orange spot and descend there, on little energy"

    def action_names(self) -> list[str]:
        """As `picture` shows them."""
        return ["coast", "right", "left", "up", "down", "climb", "descend"]

    def picture(self, state: Array, episode: int) -> Array:
        """From above. The flyer grows with its height, and the bar is its energy."""
        canvas = Canvas((360, 360), (-0.5, -0.5), (BOX[X] + 0.5, BOX[Y] + 0.5))
        canvas.polygon([(0, 0), (BOX[X], 0), (BOX[X], BOX[Y]), (0, BOX[Y])], GROUND)
        canvas.disc(TARGET, TARGET_RADIUS, ORANGE)
        change = self.change if episode >= self.change_at else "none"
        if change == "pillar":
            canvas.disc(PILLAR, PILLAR_RADIUS, INK)
        if change == "wall":
            corners = (0, 0), (1, 0), (1, 1), (0, 1)
            canvas.polygon([(WALL_X[i], WALL_Y[j]) for i, j in corners], INK)
        canvas.disc((state[X], state[Y]), 0.15 + 0.06 * state[Z], BLUE)
        canvas.line([(0, -0.25), (BOX[X] * state[ENERGY] / self.energy, -0.25)], BLUE, pixels=5)
        return canvas.array()

    def model(self) -> Model:
        return self.with_change(Flight(float(self.energy)), CHANGES)

    def defaults(self) -> dict[str, dict[str, Any]]:
        pilot = {"function": "tutelage.agents.experts.pilots:straight", "batched": True}
        tiled = {"segments": 2, "alpha": 0.15, "initial_q": -60.0}
        return {
            "expert": {"kind": "function", **pilot},
            "student.sarsa": tiled,
            "student.q-learning": tiled,
            # Energy only falls, so with it in the cell no cell would come twice in an episode.
            "student.critic-critic": {
                "projection": [X, Y, VZ],
                "cell": [0.25, 0.25, 0.25, 0.1, 0.1, 0.1, 0.0],
            },
        }
