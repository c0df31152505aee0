"""The spaces that a task may have, and what they say about its states."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ...protocol.errors import BadInput
from ...protocol.specs import StateForm
from ...protocol.support.arrays import Array

MAX_ACTIONS, MAX_DIMENSIONS = 1000, 256


def check_actions(space: spaces.Space[Any]) -> None:
    if not (isinstance(space, spaces.Discrete) and 2 <= space.n <= MAX_ACTIONS):
        raise BadInput(f"actions must be Discrete, from 2 to {MAX_ACTIONS}, not {space}")


def states_of(space: spaces.Space[Any]) -> tuple[StateForm, Array, Array, bool]:
    """Their form, the lowest and the highest, and whether they are discrete."""
    if isinstance(space, spaces.Box):
        low, high, discrete = space.low, space.high, False
    elif isinstance(space, spaces.MultiBinary):
        low, high, discrete = np.zeros(space.shape), np.ones(space.shape), True
    elif isinstance(space, spaces.MultiDiscrete):
        low, high, discrete = space.start, space.start + space.nvec - 1, True
    else:
        parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
        ranges = [(p.start, p.start + p.n - 1) for p in parts if isinstance(p, spaces.Discrete)]
        if len(ranges) < len(parts):
            raise BadInput(
                "observations must be Discrete, a Tuple of those, MultiDiscrete, MultiBinary or "
                f"a Box, not {type(space).__name__}: wrap the environment in FlattenObservation"
            )
        (low, high), discrete = np.transpose(ranges), True
    if low.size > MAX_DIMENSIONS:
        raise BadInput(f"observations have {low.size:,} numbers: the limit is {MAX_DIMENSIONS}")
    if isinstance(space, spaces.Tuple):
        form = StateForm([len(space)], "int64", is_tuple=True)
    else:
        form = StateForm([int(side) for side in space.shape or ()], str(space.dtype))
    return form, low.astype(float).ravel(), high.astype(float).ravel(), discrete
