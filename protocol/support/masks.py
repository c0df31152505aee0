"""Action masks in kernels. A mask with no elements allows every action, and costs nothing."""

import math

from .arrays import Array
from .jit import inline
from .rng import other_than, uniform

RULED_OUT = -math.inf
"""The value of an action that is not allowed, so that no maximum chooses it."""


@inline
def allows(mask: Array, action: int) -> bool:
    return bool(len(mask) == 0 or mask[action] != 0)


@inline
def rule_out(mask: Array, values: Array) -> None:
    for action in range(len(mask)):
        if not mask[action]:
            values[action] = RULED_OUT


@inline
def any_allowed(mask: Array, actions: int, draw: float) -> int:
    """With equal chances, for a draw from [0, 1)."""
    if len(mask) == 0:
        return int(draw * actions)
    chosen = 0
    left = int(draw * allowed_count(mask))
    for action in range(len(mask)):
        if mask[action] and left >= 0:
            chosen, left = action, left - 1
    return chosen


@inline
def another_allowed(mask: Array, actions: int, excluded: int, stream: Array) -> int:
    """Any allowed action but this one, with equal chances; this one if there is no other."""
    if len(mask) == 0:
        return other_than(excluded, actions, stream)
    chosen = excluded
    left = int(uniform(stream) * (allowed_count(mask) - 1))
    for action in range(len(mask)):
        if mask[action] and action != excluded and left >= 0:
            chosen, left = action, left - 1
    return chosen


@inline
def allowed_count(mask: Array) -> int:
    count = 0
    for allowed in mask:
        count += allowed != 0
    return count
