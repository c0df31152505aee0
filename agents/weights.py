"""Linear action values with eligibility traces, at the cost of the active tiles alone.

Eq. 12 adds `step * trace` to every weight on every tick. Here a weight is `base + trace * credit`
instead, with one credit for the whole lane, so that update is one addition to the credit. Traces
are stored divided by a `scale` that decays in their place. When the scale grows small, `settle`
folds the credit into the bases and forgets the traces that have faded.
"""

from typing import NamedTuple

import numpy as np

from ..protocol.support.arrays import Array, layout
from ..protocol.support.jit import kernel, prefetch

SMALLEST_SCALE = 1e-8
FADED = 1e-5


class Weights(NamedTuple):
    cells: Array  # [lane, tile]: a base and a trace for each action
    traced: Array  # [lane]: the first `count` entries are tile * actions + action
    totals: Array  # [lane]: credit, scale, count

    @kernel
    def weight(self, lane: int, tile: int, action: int) -> float:
        cell = self.cells[lane, tile]
        return float(cell.base[action] + cell.trace[action] * self.totals[lane].credit)

    @kernel
    def value(self, lane: int, active: Array, action: int) -> float:
        bases = traces = 0.0
        for tile in active:
            bases += self.cells[lane, tile].base[action]
            traces += self.cells[lane, tile].trace[action]
        return float(bases + traces * self.totals[lane].credit)

    @kernel
    def fetch(self, lane: int, active: Array) -> None:
        """Ask for tiles that are needed soon. With many lanes, they are rarely in the cache."""
        for tile in active:
            self.fetch_tile(lane, tile)

    @kernel
    def fetch_tile(self, lane: int, tile: int) -> None:
        prefetch(self.cells, lane, tile)
        prefetch(self.cells, lane, tile + 1)  # a cell may end in the next cache line

    @kernel
    def shift(self, lane: int, tile: int, action: int, amount: float) -> None:
        """Add to one weight, whatever its trace."""
        self.cells[lane, tile].base[action] += amount

    @kernel
    def reinforce(self, lane: int, step: float) -> None:
        """Add `step` times its trace to every weight."""
        self.totals[lane].credit += step * self.totals[lane].scale

    @kernel
    def decay(self, lane: int, factor: float) -> None:
        """Multiply every trace by `factor`."""
        self.totals[lane].scale *= factor
        if self.totals[lane].scale < SMALLEST_SCALE:
            self.settle(lane)

    @kernel
    def mark(self, lane: int, active: Array, action: int, replacing: bool) -> float:
        """Add 1 to the trace of each active tile (Eq. 11), or set it to 1 if `replacing`.

        Returns the action's `value`, since that reads the same cells.
        """
        own = self.totals[lane]
        one, credit, count = 1.0 / own.scale, own.credit, np.uint64(own.count)
        bases = traces = 0.0
        which = np.uint32(action)  # unsigned, so no index is checked for counting from the end
        for tile in active:
            cell = self.cells[lane, tile]
            base, trace = cell.base[which], cell.trace[which]
            bases, traces = bases + base, traces + trace
            self.traced[lane, count] = tile * len(cell.trace) + which
            count += np.uint64(trace == 0.0)
            raised = np.float32(one if replacing else trace + one)
            cell.trace[which] = raised
            cell.base[which] = base - (np.float64(raised) - trace) * credit  # the weight stays
        own.count = count
        return float(bases + traces * credit)

    @kernel
    def settle(self, lane: int) -> None:
        own = self.totals[lane]
        credit, scale, kept = own.credit, own.scale, 0
        actions = np.uint32(len(self.cells[lane, 0].trace))
        for i in range(own.count):
            self.fetch_tile(lane, self.traced[lane, i] // actions)
        for i in range(own.count):
            entry = self.traced[lane, i]
            cell, action = self.cells[lane, entry // actions], entry % actions
            cell.base[action] += cell.trace[action] * credit
            trace = cell.trace[action] * scale
            cell.trace[action] = trace if trace > FADED else 0.0
            self.traced[lane, kept] = entry
            kept += trace > FADED
        own.credit, own.scale, own.count = 0.0, 1.0, kept


def zero_weights(lanes: int, tiles: int, actions: int) -> Weights:
    cell = layout(("base", "f8", (actions,)), ("trace", "f4", (actions,)))
    totals = np.zeros(lanes, layout(("credit", "f8"), ("scale", "f8"), ("count", "u4")))
    totals["scale"] = 1.0
    traced = np.zeros((lanes, tiles * actions + 1), _entry(tiles, actions))
    return Weights(np.zeros((lanes, tiles), cell), traced, totals)


def bytes_per_lane(tiles: int, actions: int) -> int:
    return tiles * actions * (12 + _entry(tiles, actions).itemsize)


def _entry(tiles: int, actions: int) -> np.dtype[np.unsignedinteger]:
    return np.dtype(np.uint16 if tiles * actions < 2**16 else np.uint32)
