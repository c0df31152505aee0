"""Mountain Car (Zimmer, Viappiani and Weng 2014, section 5.1). Actions: back, coast, forward."""

import math
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ...protocol.support.arrays import Array
from ...protocol.support.jit import kernel
from ...protocol.support.rng import uniform
from ...protocol.support.settings import Count
from ...protocol.world import World
from ..simulation import Model
from .base import Changeable
from .canvas import BLUE, GROUND, INK, ORANGE, Canvas, Point

LEFT_WALL, RIGHT_END, TOP_SPEED = -1.2, 0.6, 0.07
ENGINE, GRAVITY = 0.001, 0.0025

CHANGES: dict[str, dict[str, Any]] = {
    "wind": {"wind": -0.0004},
    "weak-engine": {"engine": 0.0006},
    "new-starts": {"start_centre": -0.4, "start_spread": 0.7, "start_speed": 0.03},
}


class Car(NamedTuple):
    printed: bool
    start_spread: float
    start_centre: float = -0.5
    start_speed: float = 0.0  # the most, either way
    engine: float = ENGINE
    wind: float = 0.0

    @kernel
    def start(self, state: Array, stream: Array, episode: int) -> None:
        state[0] = self.start_centre + self.start_spread * (2 * uniform(stream) - 1)
        state[1] = self.start_speed * (2 * uniform(stream) - 1) if self.start_speed else 0.0

    @kernel
    def move(self, state: Array, action: int, episode: int) -> tuple[float, bool, bool]:
        position, old_velocity = state[0], state[1]
        push = (action - 1) * self.engine + self.wind
        velocity = old_velocity + push - GRAVITY * math.cos(3 * position)
        velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
        position = min(position + (old_velocity if self.printed else velocity), RIGHT_END)
        if position <= LEFT_WALL:
            position, velocity = LEFT_WALL, max(velocity, 0.0)
        state[0], state[1] = position, velocity
        arrived = position >= (RIGHT_END if self.printed else 0.5)
        return (0.0 if arrived and self.printed else -1.0), arrived, arrived


class MountainCar(Changeable, frozen=True, kw_only=True):
    """The task as the authors' code has it."""

    printed: ClassVar[bool] = False

    start: Literal["fixed", "random"] = "fixed"  # random: at rest, from -0.6 to -0.4
    step_cap: Count = 500
    change: Literal["none", "wind", "weak-engine", "new-starts"] = "none"

    def world(self) -> World:
        return World(3, [LEFT_WALL, -TOP_SPEED], [RIGHT_END, TOP_SPEED], False, self.step_cap)

    def state_names(self) -> list[str]:
        return ["Position", "Velocity"]

    def goal(self) -> str:
        return "reach the flag quickly, which takes swinging back and forth to gain speed"

    def action_names(self) -> list[str]:
        return ["left", "coast", "right"]

    def picture(self, state: Array, episode: int) -> Array:
        def hill(position: float, above: float = 0.0, ahead: float = 0.0) -> Point:
            """A point this far above the slope, at a right angle to it, and this far along it."""
            angle = math.atan(1.2 * math.cos(3 * position))
            height = 0.4 * math.sin(3 * position)
            sine, cosine = math.sin(angle), math.cos(angle)
            return position - above * sine + ahead * cosine, height + above * cosine + ahead * sine

        canvas = Canvas((480, 280), (-1.26, -0.5), (0.66, 0.62))
        slope = [hill(position) for position in np.linspace(-1.26, 0.66, 80)]
        canvas.polygon([*slope, (0.66, -0.5), (-1.26, -0.5)], GROUND)
        canvas.line(slope, INK)
        x, y = hill(RIGHT_END if self.printed else 0.5)
        canvas.line([(x, y), (x, y + 0.18)], INK)
        canvas.polygon([(x, y + 0.18), (x - 0.1, y + 0.145), (x, y + 0.11)], ORANGE)
        canvas.line([hill(state[0], 0.06, end) for end in (-0.06, 0.06)], BLUE, pixels=14)
        for wheel in (-0.038, 0.038):
            canvas.disc(hill(state[0], 0.025, wheel), 0.022, INK)
        return canvas.array()

    def model(self) -> Model:
        car = Car(self.printed, 0.1 if self.start == "random" else 0.0)
        return self.with_change(car, CHANGES)

    def defaults(self) -> dict[str, dict[str, Any]]:
        # With pessimism, one noiseless trajectory would make all the states beside it look costly.
        critics = {"cell": [0.025, 0.001], "pessimism": 0.0}
        return {"expert": {"kind": "optimal"}, "student.critic-critic": critics}


class PrintedMountainCar(MountainCar, frozen=True, kw_only=True):
    """The task as the paper prints it: Eq. 9, the goal at 0.6, and a free last step."""

    printed: ClassVar[bool] = True
