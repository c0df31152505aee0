"""The fine critic: a confidence C(S) for each cell of the whole state.

Few cells are ever reached, so they are kept in a hash table. Where that is full, the cell that has
gone unvisited longest is forgotten.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....protocol.support.arrays import Array, Arrays, layout
from ....protocol.support.jit import kernel
from ....protocol.support.rng import scramble
from ....protocol.world import World

FIRST_CONFIDENCE, LEAST_CONFIDENCE = 0.5, 0.001
PROBES = 32  # the slots in which a cell may lie

AXIS = layout(("dimension", "i8"), ("width", "f8"), ("first", "f8"), ("cells", "i8"))
SLOT = layout(("cell", "i8"), ("confidence", "f8"), ("visit", "i4"))  # visit 0: a free slot
_LANE = layout(("alpha", "f8"), ("visit", "i8"), ("traced", "i8"))  # visit: episodes, from 1


class FineCritic(NamedTuple):
    axes: Array
    lanes: Array
    slots: Array  # [lane, slot]
    trace: Array  # [lane]: ET, as the slots of the cells reached in this episode

    @kernel
    def confidence_in(self, number: int, state: Array) -> float:
        cell = self.cell_of(state)
        slot = self.slots[number, self.slot_for(number, cell)]
        return float(slot.confidence) if slot.visit and slot.cell == cell else FIRST_CONFIDENCE

    @kernel
    def devalue(self, number: int, state: Array) -> None:
        """Add the state to ET if it is not there, and lower the confidence in it."""
        lane, cell = self.lanes[number], self.cell_of(state)
        place = self.slot_for(number, cell)
        slot = self.slots[number, place]
        if not (slot.visit and slot.cell == cell):
            slot.cell, slot.confidence = cell, FIRST_CONFIDENCE
        if slot.visit != lane.visit:
            slot.visit = lane.visit
            self.trace[number, lane.traced] = place
            lane.traced += 1
        slot.confidence = max(slot.confidence * lane.alpha, LEAST_CONFIDENCE)

    @kernel
    def close_trace(self, number: int, success: bool) -> None:
        """Raise the confidence in all of ET if it led to the goal, and empty it."""
        lane = self.lanes[number]
        if success:
            for place in self.trace[number, : lane.traced]:
                slot = self.slots[number, place]
                slot.confidence = min(slot.confidence / lane.alpha + 1 / lane.traced, 1.0)
        lane.visit, lane.traced = lane.visit + 1, 0

    @kernel
    def cell_of(self, state: Array) -> int:
        """A state out of bounds counts as on the edge."""
        cell = 0
        for axis in self.axes:
            place = np.floor(state[axis.dimension] / axis.width + 0.5) - axis.first
            cell = cell * axis.cells + int(min(max(place, 0), axis.cells - 1))
        return cell

    @kernel
    def slot_for(self, number: int, cell: int) -> int:
        """Where the cell lies, or else where it would be put."""
        slots = self.slots[number]
        oldest = home = int(np.int64(scramble(np.uint64(cell))) % (len(slots) - PROBES + 1))
        for place in range(home, home + PROBES):
            if slots[place].visit == 0 or slots[place].cell == cell:
                return place
            if slots[place].visit < slots[oldest].visit:
                oldest = place
        return oldest

    def learned(self) -> Arrays:
        """A row for each cell reached: its lane, its centre on each axis, and its confidence."""
        lanes, places = self.slots["visit"].nonzero()
        reached = self.slots[lanes, places]
        cells = np.stack(np.unravel_index(reached["cell"], self.axes["cells"].tolist()), axis=1)
        return {
            "cell_lanes": lanes,
            "cell_centres": (cells + self.axes["first"]) * self.axes["width"],
            "confidences": reached["confidence"],
        }


def lay_cells(world: World, widths: Sequence[float]) -> Array:
    """An axis for each dimension that has a width. Raises OverflowError on too many cells."""
    axes = []
    for dimension, (low, high, width) in enumerate(zip(world.low, world.high, widths, strict=True)):
        if width:
            first, last = (math.floor(bound / width + 0.5) for bound in (low, high))
            axes.append((dimension, width, first, last - first + 1))
    if math.prod(axis[-1] for axis in axes) >= 2**63:
        raise OverflowError
    return np.array(axes, AXIS)


def blank_fine(lanes: int, axes: Array, most_cells: int, step_cap: int) -> FineCritic:
    """Critics that trust every cell alike. The caller fills in each lane's `alpha`."""
    # Four slots for each cell that there is leave the table sparse for good.
    slots = max(min(most_cells, 4 * int(axes["cells"].prod(dtype=float))), PROBES)
    critic = FineCritic(
        axes,
        np.zeros(lanes, _LANE),
        np.zeros((lanes, slots), SLOT),
        np.zeros((lanes, step_cap), np.int32),
    )
    critic.lanes["visit"] = 1
    return critic
