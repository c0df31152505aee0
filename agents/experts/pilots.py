"""Scripted experts for the flyer, which has too many dimensions to plan on a grid.

Each takes an array of states and returns an action for each. Neither knows of obstacles.
"""

import numpy as np
from numpy.typing import ArrayLike

from ...protocol.support.arrays import Array

TARGET, TARGET_HEIGHT = (8.0, 8.0), 1.5
COAST, DOWN = 0, 6
GLIDE = 4.0  # with no more thrust, the flyer goes this many times its velocity


def straight(states: Array) -> Array:
    return _head_for(TARGET, states)


def detour(states: Array) -> Array:
    """A poor guide: up the left side of the box, down its middle, and only then to the target."""
    x, y = states[:, :1], states[:, 1:2]
    left, middle = x < 2.5, x < 6.5
    stretches = [left & (y < 8), left, middle & (y > 3), middle]
    waypoints = np.select(stretches, [(1, 9), (4, 9), (5, 2), (8, 2)], TARGET)
    return _head_for(waypoints, states)


def _head_for(places: ArrayLike, states: Array) -> Array:
    """Thrust along the axis on which a glide would miss by more. Once on course, descend."""
    miss = places - states[:, :2] - GLIDE * states[:, 3:5]
    axis = np.abs(miss).argmax(1)
    worst = miss[np.arange(len(states)), axis]
    landing = np.where(states[:, 2] > TARGET_HEIGHT, DOWN, COAST)
    return np.where(np.abs(worst) < 0.5, landing, 1 + 2 * axis + (worst < 0))
