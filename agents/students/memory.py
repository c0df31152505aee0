"""Remembered advice, and two ways of using it: the paper's max-update, and margin.

Both go back to each remembered piece again and again. Doing so for every piece at every step would
cost far more than learning does, so each step takes the next few pieces in turn.
"""

from typing import Any, NamedTuple

import numpy as np

from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import copy, inline, kernel
from ...protocol.support.masks import allows
from ...protocol.world import World
from ..weights import Weights

INFORMED, MAX_UPDATE, MARGIN, IMITATE = range(4)
USES = {"informed": INFORMED, "max-update": MAX_UPDATE, "margin": MARGIN, "imitate": IMITATE}
MAX_PIECES = 10_000  # past this, a new piece takes an old one's place


class Memory(NamedTuple):
    pieces: Array  # [lane, piece]
    lanes: Array
    in_use: bool  # by any lane

    @kernel
    def remember(self, weights: Weights, seen: Record, active: Array, advice: Record) -> Record:
        lane = self.lanes[seen.lane]
        place = lane.count if lane.count < self.pieces.shape[1] else lane.turn % lane.count
        lane.count = max(lane.count, place + 1)
        piece = self.pieces[seen.lane, place]
        piece.action, piece.worse, piece.resisted = advice.action, advice.worse, 0.0
        copy(active, piece.active)
        copy(seen.state, piece.state)
        copy(seen.mask, piece.mask)
        if lane.use == MARGIN:
            self.open_margin(weights, seen.lane, active, piece)
        return piece

    @kernel
    def rehearse(self, weights: Weights, number: int) -> None:
        lane = self.lanes[number]
        for _ in range(min(lane.rehearsals, lane.count)):
            lane.turn = lane.turn + 1 if lane.turn + 1 < lane.count else 0
            piece = self.pieces[number, lane.turn]
            if lane.use == MAX_UPDATE:
                needed = self.max_update(weights, number, piece)
                finished = lane.forgets and not needed
            else:
                piece.resisted += self.open_margin(weights, number, piece.active, piece)
                finished = piece.resisted > lane.patience * lane.margin
            if finished:
                self.drop(number, lane.turn)

    @kernel
    def max_update(self, weights: Weights, number: int, piece: Record) -> bool:
        """Eq. 13, unless Eq. 5 holds already. Returns whether it was needed."""
        lane = self.lanes[number]
        rival, highest = piece.action, weights.value(number, piece.active, piece.action)
        for action in range(len(weights.cells[number, 0].base)):
            value = weights.value(number, piece.active, action)
            if value > highest and rules_out(piece, action):
                rival, highest = action, value
        if rival == piece.action:
            return False
        # One update stands for those of all the steps until this piece's next turn.
        rate = 1 - (1 - lane.rate) ** max(lane.count / lane.rehearsals, 1.0)
        for tile in piece.active:
            gap = weights.weight(number, tile, rival) - weights.weight(number, tile, piece.action)
            weights.shift(number, tile, piece.action, rate * gap)
        return True

    @kernel
    def open_margin(self, weights: Weights, number: int, active: Array, piece: Record) -> float:
        """Lower each other action to a margin below the advised one. Returns the most it took."""
        ceiling = weights.value(number, active, piece.action) - self.lanes[number].margin
        most = 0.0
        for action in range(len(weights.cells[number, 0].base)):
            excess = weights.value(number, active, action) - ceiling
            if excess > 0 and rules_out(piece, action):
                most = max(most, excess)
                for tile in active:
                    weights.shift(number, tile, action, -excess / len(active))
        return most

    @kernel
    def extend(self, weights: Weights, seen: Record, active: Array) -> None:
        """Treat the nearest piece as advice for this state too, if it is within reach."""
        lane = self.lanes[seen.lane]
        nearest, least = -1, lane.reach**2
        for place in range(lane.count if lane.reach else 0):
            there, distance = self.pieces[seen.lane, place].state, 0.0
            for axis in range(len(there)):
                distance += ((seen.state[axis] - there[axis]) * lane.scales[axis]) ** 2
            if distance < least:
                nearest, least = place, distance
        if nearest >= 0:
            self.open_margin(weights, seen.lane, active, self.pieces[seen.lane, nearest])

    @kernel
    def fetch_next(self, weights: Weights, number: int) -> None:
        lane = self.lanes[number]
        if lane.count:
            place = lane.turn + 1 if lane.turn + 1 < lane.count else 0
            weights.fetch(number, self.pieces[number, place].active)

    @kernel
    def drop(self, number: int, place: int) -> None:
        self.lanes[number].count -= 1
        self.pieces[number, place] = self.pieces[number, self.lanes[number].count]

    @kernel
    def after_episode(self, number: int) -> None:
        if self.lanes[number].forgets:
            self.lanes[number].count = 0


@inline
def rules_out(advice: Record, action: int) -> bool:
    """An action rules out all others that are allowed; a pair, only its worse one."""
    if advice.worse != NO_ACTION:
        return bool(action == advice.worse)
    return bool(action != advice.action and allows(advice.mask, action))


def piece_layout(world: World, tilings: int) -> np.dtype[Any]:
    return layout(
        ("active", "u4", (tilings,)),
        ("action", "i4"),
        ("worse", "i4"),
        ("resisted", "f8"),  # how far it has had to push back against the student's own learning
        ("state", "f8", (world.dimensions,)),
        ("mask", "u1", (world.actions * world.masked,)),
    )


def empty_memory(lanes: int, pieces: int, world: World, tilings: int) -> Memory:
    """The caller fills in each lane's settings."""
    lane = layout(
        *[(name, "i4") for name in ("use", "count", "turn", "rehearsals")],
        *[(name, "f8") for name in ("rate", "margin", "patience", "reach")],
        ("scales", "f8", (world.dimensions,)),
        ("forgets", "?"),
    )
    shape = lanes, min(max(pieces, 1), MAX_PIECES)
    return Memory(np.zeros(shape, piece_layout(world, tilings)), np.zeros(lanes, lane), pieces > 0)
