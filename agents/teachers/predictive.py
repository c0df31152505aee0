"""Predictive advising (Torrey and Taylor 2013): mistake correcting on a guess, not an announcement.

The classifier is a vote among tiles. Each counts the actions that the student took there unadvised,
and it is refitted after each episode, with older episodes counting for less.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import kernel
from ...protocol.support.masks import rule_out
from ...protocol.world import World
from ..td import best_action
from ..tiles import TILINGS, Tiles, random_offsets, tiling_of
from .base import LaneConfig, Rule
from .mistake_correcting import MistakeCorrecting

RETAINED = 0.5  # of the earlier counts, at each refit
HABIT = 1e-6  # the weight of its actions anywhere, which decide where the tiles know nothing


class Predicting(NamedTuple):
    """Shows another rule a prediction in the place of the announced action."""

    rule: Rule
    tiles: Tiles
    fitted: Array  # [lane, tile, action]; a last tile is active everywhere
    fresh: Array  # the same, for the episode under way
    lanes: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        lane = self.lanes[place]
        if asked.episode != lane.episode:
            self.refit(place)
        elif lane.unadvised and asked.step == lane.step + 1:
            for tile in lane.active:
                self.fresh[place, tile, asked.previous] += 1
            self.fresh[place, -1, asked.previous] += HABIT

        if asked.open:
            self.tiles.locate(asked.state, lane.offsets, lane.active)
            asked.announced = self.predict(place, asked.mask) if asked.episode > 0 else NO_ACTION
        advises = self.rule.advises(place, asked, values, stream)
        lane.episode, lane.step = asked.episode, asked.step
        lane.unadvised = asked.open and not advises
        return advises

    @kernel
    def predict(self, place: int, mask: Array) -> int:
        lane = self.lanes[place]
        for action in range(len(lane.votes)):
            lane.votes[action] = self.fitted[place, -1, action]
            for tile in lane.active:
                lane.votes[action] += self.fitted[place, tile, action]
        rule_out(mask, lane.votes)
        return best_action(lane.votes)

    @kernel
    def refit(self, place: int) -> None:
        fitted, fresh = self.fitted[place], self.fresh[place]
        for tile in range(len(fitted)):
            for action in range(fitted.shape[1]):
                fitted[tile, action] = RETAINED * fitted[tile, action] + fresh[tile, action]
                fresh[tile, action] = 0


def predicting(rule: Rule, configs: Sequence[LaneConfig[Any]], world: World) -> Predicting:
    tiles = tiling_of(world).weave()
    lane = layout(
        ("offsets", "f8", (world.dimensions, TILINGS)),
        ("votes", "f8", (world.actions,)),
        ("active", "u4", (TILINGS,)),
        ("episode", "i4"),
        ("step", "i4"),
        ("unadvised", "?"),
    )
    lanes = np.zeros(len(configs), lane)
    lanes["offsets"] = [random_offsets(own.seed, world.dimensions, TILINGS) for own in configs]
    counts = np.zeros((2, len(configs), tiles.size + 1, world.actions), np.float32)
    return Predicting(rule, tiles, counts[0], counts[1], lanes)


def predictor_bytes(world: World) -> int:
    return tiling_of(world).size * world.actions * 8


class Predictive(MistakeCorrecting, frozen=True, kw_only=True):
    lays_tiles: ClassVar[bool] = True

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> Rule:
        return predicting(super().rule(configs, world), configs, world)

    def bytes_per_lane(self, world: World) -> int:
        return predictor_bytes(world)

    def uses_announcements(self) -> bool:
        return False
