"""The policy that a tiled student fits to its advice: a softmax on the state and on its tiles.

The linear part lets a few pieces cover all the states. The tiles learn more slowly, and correct it
where the advice is not linear. Discrete states have tiles alone, so there it speaks only where it
has been advised.
"""

import math
from typing import NamedTuple

import numpy as np

from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import kernel
from ...protocol.support.masks import RULED_OUT, rule_out
from ...protocol.support.rng import STREAM, uniform
from ...protocol.support.seeds import derive_seed
from ...protocol.world import World
from ..td import best_action
from .memory import rules_out

UPDATES = 1000  # at each new piece, at a falling rate. One in ten is on that piece
LINEAR_RATE, TILE_RATE = 5.0, 0.02
BIAS = 0.15  # as an input: a boundary near the middle of the states is the likelier


class TiledImitator(NamedTuple):
    tiles: Array  # [lane, tile, action]
    lanes: Array
    centre: Array
    scale: Array  # to the range from -1 to 1; 0 for discrete states
    bias: float
    in_use: bool  # by any lane

    @kernel
    def opinion(self, seen: Record, active: Array) -> int:
        """Its action, or `NO_ACTION` if it knows nothing of this state."""
        self.score_actions(seen.lane, seen.state, active)
        scores, known = self.lanes[seen.lane].scores, False
        for score in scores:
            known |= score != 0
        rule_out(seen.mask, scores)
        return best_action(scores) if known else NO_ACTION

    @kernel
    def score_actions(self, number: int, state: Array, active: Array) -> None:
        lane = self.lanes[number]
        for axis in range(len(state)):
            lane.inputs[axis] = (state[axis] - self.centre[axis]) * self.scale[axis]
        lane.inputs[-1] = self.bias
        for action in range(len(lane.scores)):
            total = 0.0
            for axis in range(len(lane.inputs)):
                total += lane.linear[action, axis] * lane.inputs[axis]
            for tile in active:
                total += self.tiles[number, tile, action]
            lane.scores[action] = total

    @kernel
    def fit_pieces(self, number: int, pieces: Array, latest: Record) -> None:
        stream = self.lanes[number].stream
        for update in range(UPDATES):
            drawn = pieces[int(uniform(stream) * len(pieces))]
            self.fit_piece(number, drawn if update % 10 else latest, 1 - update / UPDATES)

    @kernel
    def fit_piece(self, number: int, piece: Record, rate: float) -> None:
        """One step down the cross-entropy of the advised action."""
        self.score_actions(number, piece.state, piece.active)
        lane, scores = self.lanes[number], self.lanes[number].scores
        for action in range(len(scores)):
            if action != piece.action and not rules_out(piece, action):
                scores[action] = RULED_OUT
        highest, total = scores[best_action(scores)], 0.0
        for action in range(len(scores)):
            scores[action] = math.exp(scores[action] - highest)
            total += scores[action]
        for action in range(len(scores)):
            error = rate * ((action == piece.action) - scores[action] / total)
            for axis in range(len(lane.inputs)):
                lane.linear[action, axis] += LINEAR_RATE * error * lane.inputs[axis]
            for tile in piece.active:
                self.tiles[number, tile, action] += TILE_RATE * error / len(piece.active)

    def write_over(self, weights: Array, lanes: Array) -> Array:
        """Put its tiles in the place of an expert's, in these lanes. Returns the linear part."""
        known = lanes[:, None] & (self.tiles.any(axis=2) | bool(self.bias))
        weights[known] = self.tiles[known]
        linear = self.lanes["linear"] * lanes[:, None, None]
        slopes = linear[..., :-1] * self.scale
        constants = linear[..., -1] * self.bias - (slopes * self.centre).sum(-1)
        return np.dstack([slopes, constants])


def blank_imitator(seeds: list[int], world: World, tiles: int) -> TiledImitator:
    """With no tiles, no lane uses it."""
    inputs = world.dimensions + 1
    lane = layout(
        ("linear", "f8", (world.actions, inputs)),
        ("inputs", "f8", (inputs,)),
        ("scores", "f8", (world.actions,)),
        ("stream", *STREAM),
    )
    lanes = np.zeros(len(seeds), lane)
    lanes["stream"][:, 0] = [derive_seed(seed, "imitation") for seed in seeds]
    linear = (world.span > 0) & (not world.discrete)
    scale = np.divide(2, world.span, out=np.zeros(world.dimensions), where=linear)
    weights = np.zeros((len(seeds), tiles, world.actions), np.float32)
    centre = world.low + world.span / 2
    return TiledImitator(weights, lanes, centre, scale, BIAS * (not world.discrete), tiles > 0)
