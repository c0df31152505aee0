"""The paper's student: Sarsa(λ) or Q(λ) on tiles. It takes advice as informed exploration."""

from collections.abc import Hashable
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, field

from ...protocol.batch import Arrays, World
from ...protocol.compiled import Array, Record, kernel, layout
from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import SeatedStudent
from ...protocol.settings import Number, Share
from ..td import TD, best_action, blank_td
from ..tiles import Tiles, lay_tiles, random_offsets
from ..weights import bytes_per_lane
from .base import StudentSettings

ROWS_AHEAD = 4


class TiledStudent(NamedTuple):
    tiles: Tiles
    td: TD
    lanes: Array

    @kernel
    def announce(self, observations: Array, announcements: Array) -> None:
        self.perceive(observations)
        for i, seen in enumerate(observations):
            self.fetch_ahead(observations, i)
            self.intend(seen)
            announcements[i].action = self.lanes[seen.lane].intended

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for i, seen in enumerate(observations):
            steps[i].action = bound_action(self.lanes[seen.lane].intended, advice[i])
            self.commit(seen, steps[i].action)

    @kernel
    def act(self, observations: Array, steps: Array) -> None:
        self.perceive(observations)
        for i, seen in enumerate(observations):
            self.fetch_ahead(observations, i)
            self.intend(seen)
            steps[i].action = self.lanes[seen.lane].intended
            self.commit(seen, steps[i].action)

    @kernel
    def perceive(self, observations: Array) -> None:
        for seen in observations:
            offsets, active = self.lanes[seen.lane].offsets, self.td.lanes[seen.lane].active
            self.tiles.locate(seen.state, offsets, active)

    @kernel
    def fetch_ahead(self, observations: Array, row: int) -> None:
        if row + ROWS_AHEAD < len(observations):
            number = observations[row + ROWS_AHEAD].lane
            self.td.weights.fetch(number, self.td.lanes[number].active)

    @kernel
    def intend(self, seen: Record) -> None:
        lane, learner = self.lanes[seen.lane], self.td.lanes[seen.lane]
        self.td.evaluate(seen.lane)
        lane.intended = best_action(learner.q) if seen.evaluating else self.td.choose(seen.lane)

    @kernel
    def commit(self, seen: Record, action: int) -> None:
        if seen.evaluating:
            return
        if seen.step > 0:
            self.td.learn(seen.lane, seen.reward, action, seen.terminated)
        if seen.terminated or seen.truncated:
            self.td.end_episode(seen.lane)
        else:
            self.td.take(seen.lane, action)


class Sarsa(StudentSettings, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = False

    advice: Literal["informed"] = "informed"
    epsilon: Share = 0.05
    alpha: Share = 0.08  # divided among the tilings
    gamma: Share = 1.0
    trace_decay: Share = field(default=0.9, name="lambda")
    traces: Literal["accumulating", "replacing"] = "accumulating"
    initial_q: Number = -250.0
    tilings: Annotated[int, Meta(ge=1, le=128)] = 8
    segments: Annotated[int, Meta(ge=1, le=10_000)] = 16
    most_tiles: Annotated[int, Meta(ge=1, le=2**22)] = 2**15  # any more are hashed
    tiling_seed: Annotated[int, Meta(ge=0)] | None = None  # one tiling for all sessions

    @classmethod
    def seat(cls, lanes: list[Self], begin: Begin) -> SeatedStudent:
        world, first = begin.world, lanes[0]
        seeds = [lane.seed for lane in begin.brief.lanes]
        tiles, tilings = first.tiles(world), first.tilings

        td = blank_td(seeds, tiles.size, tilings, world.actions)
        for setting in ("epsilon", "gamma", "trace_decay", "initial_q", "off_policy"):
            td.lanes[setting] = [getattr(lane, setting) for lane in lanes]
        td.lanes["step_size"] = [lane.alpha / tilings for lane in lanes]
        td.lanes["replacing"] = [lane.traces == "replacing" for lane in lanes]

        own = layout(("offsets", "f8", (world.dimensions, tilings)), ("intended", "i8"))
        student = TiledStudent(tiles, td, np.zeros(len(lanes), own))
        student.lanes["offsets"] = [
            random_offsets(
                seed if lane.tiling_seed is None else lane.tiling_seed, world.dimensions, tilings
            )
            for lane, seed in zip(lanes, seeds, strict=True)
        ]

        def keep() -> Arrays:
            if not begin.brief.keep:
                return {}
            start = td.lanes["initial_q"][:, None, None] / tilings
            return {
                "segments": np.tile(tiles.axes["segments"].astype(int), (len(lanes), 1)),
                "offsets": student.lanes["offsets"].copy(),
                "weights": td.weights.cells["base"] + start,
            }

        return SeatedStudent(student, keep)

    def tiles(self, world: World) -> Tiles:
        segments = [self.segments] * world.dimensions
        return lay_tiles(world.low, world.high, segments, self.tilings, self.most_tiles)

    def shape(self) -> Hashable:
        return Sarsa, self.tilings, self.segments, self.most_tiles

    def bytes_per_lane(self, world: World, budget: int) -> int:
        return bytes_per_lane(self.tiles(world).size, world.actions)


class QLearning(Sarsa, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = True
