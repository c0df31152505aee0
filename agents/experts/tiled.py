"""An expert whose action values are sums over tiles. A planned table is the case of one tiling."""

from typing import NamedTuple

import numpy as np

from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.jit import kernel
from ...protocol.world import World
from ..tiles import Tiles, lay_tiles


class TiledExpert(NamedTuple):
    tiles: Tiles
    offsets: Array
    weights: Array  # [tile, action]
    linear: Array  # [action]: a slope for each dimension, and a constant; or nothing
    active: Array

    @kernel
    def appraise(self, questions: Array, wanted: Array, values: Array) -> None:
        for i, asked in enumerate(questions):
            if wanted[i]:
                self.tiles.locate(asked.state, self.offsets, self.active)
                for action in range(values.shape[1]):
                    total = 0.0
                    for tile in self.active:
                        total += self.weights[tile, action]
                    if len(self.linear):
                        for axis in range(len(asked.state)):
                            total += self.linear[action, axis] * asked.state[axis]
                        total += self.linear[action, -1]
                    values[i, action] = total


def open_tiled(file: Arrays, world: World) -> TiledExpert:
    offsets, weights = file["offsets"], file["weights"]
    tilings = offsets.shape[1]
    tiles = lay_tiles(world.low, world.high, file["segments"].tolist(), tilings, len(weights))
    linear = file.get("linear", np.zeros((0, 0)))
    return TiledExpert(tiles, offsets, weights, linear, np.zeros(tilings, np.uint32))


def fits(file: Arrays, world: World) -> bool:
    """Whether a file is safe to open: kernels do not check their bounds."""
    if set(file) - {"linear"} != {"segments", "offsets", "weights"}:
        return False
    linear = file.get("linear", np.zeros(shape := (world.actions, world.dimensions + 1)))
    segments, offsets, weights = file["segments"], file["offsets"], file["weights"]
    return bool(
        [array.dtype.str for array in (segments, offsets, weights)] == ["<i8", "<f8", "<f8"]
        and segments.shape == offsets.shape[:-1] == (world.dimensions,)
        and weights.shape[1:] == (world.actions,)
        and (linear.shape, linear.dtype.str) == (shape, "<f8")
        and min(offsets.size, weights.size) > 0
        and (segments >= 0).all()
        and ((offsets >= 0) & (offsets < 1)).all()
    )


def from_table(action_values: Array, dimensions: int, segments: int) -> Arrays:
    """The file of an expert that reads the nearest point of a grid."""
    return {
        "segments": np.full(dimensions, segments),
        "offsets": np.full((dimensions, 1), 0.5),
        "weights": action_values,
    }
