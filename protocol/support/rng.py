"""Random streams that kernels can carry: SplitMix64, whose whole state is one integer."""

import numpy as np

from .arrays import Array
from .jit import inline

STREAM = (np.uint64, (1,))
"""The type of a record field that holds a stream."""


@inline
def scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(stream: Array) -> float:
    """The stream's next number in [0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return float(np.int64(scramble(stream[0]) >> np.uint64(11))) * 2.0**-53


@inline
def other_than(excluded: int, count: int, stream: Array) -> int:
    """Any number below `count` but `excluded`, with equal chances."""
    return (excluded + 1 + int(uniform(stream) * (count - 1))) % count
