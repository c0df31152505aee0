"""Tile coding: several offset grids over the state, with one active tile in each (Eq. 10)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..protocol.support.arrays import Array, layout
from ..protocol.support.jit import kernel
from ..protocol.support.rng import scramble
from ..protocol.world import World

TILINGS, SEGMENTS = 8, 16  # the paper's
MAX_TILES = 2**15

_AXIS = layout(("low", "f8"), ("scale", "f8"), ("segments", "f8"), ("stride", "u4"))
_HASHING_STRIDE = 0x9E3779B1


class Tiles(NamedTuple):
    axes: Array
    size: int  # tiles in all the grids together
    hashed: bool
    woven: bool = False  # numbered cell by cell, and not grid by grid

    @kernel
    def locate(self, state: Array, offsets: Array, active: Array) -> None:
        """Write the active tile of each grid. A state out of bounds counts as on the edge."""
        for grid in range(len(active)):
            active[grid] = 0 if self.woven else grid
        for dimension in range(len(state)):
            axis = self.axes[dimension]
            place = min(max((state[dimension] - axis.low) * axis.scale, 0.0), axis.segments)
            stride = axis.stride
            for grid in range(len(active)):
                cell = np.int32(place + offsets[dimension, grid])
                active[grid] = active[grid] * stride + np.uint32(cell)
        if self.hashed:
            for grid in range(len(active)):
                active[grid] = scramble(np.uint64(active[grid])) % np.uint64(self.size)
        if self.woven:
            for grid in range(len(active)):
                active[grid] = active[grid] * len(active) + grid

    def weave(self) -> Tiles:
        """The same tiles, numbered so that those of one state lie close together in memory."""
        return self._replace(woven=not self.hashed)

    def by_grid(self, tilings: int) -> Array:
        """The numbers of the tiles, in the order in which files hold them."""
        numbers = np.arange(self.size)
        return numbers.reshape(-1, tilings).T.ravel() if self.woven else numbers


def lay_tiles(
    low: ArrayLike, high: ArrayLike, segments: Sequence[int], tilings: int, most: int
) -> Tiles:
    """Grids over a box. Where they would have more than `most` tiles, they are hashed into that."""
    size = tilings * math.prod(count + 1 for count in segments)
    span = np.subtract(high, low)
    axes = np.zeros(len(segments), _AXIS)
    axes["low"], axes["segments"] = low, segments
    axes["scale"] = np.divide(segments, span, out=np.zeros(len(axes)), where=span > 0)
    axes["stride"] = _HASHING_STRIDE if size > most else np.add(segments, 1)
    return Tiles(axes, min(size, most), size > most)


def tiling_of(
    world: World, segments: int = SEGMENTS, tilings: int = TILINGS, most: int = MAX_TILES
) -> Tiles:
    """Tiles over a task's states. Discrete states get a tile each, which makes a table."""
    counts = world.span.astype(int).tolist() if world.discrete else [segments] * world.dimensions
    return lay_tiles(world.low, world.high, counts, tilings, most)


def random_offsets(seed: int, dimensions: int, tilings: int) -> Array:
    """Shares of a tile, short enough of 1 that rounding cannot push a state off the grid."""
    return np.random.default_rng(seed).uniform(0, 1 - 1e-9, (dimensions, tilings))
