"""The paper's student: Sarsa(λ) or Q(λ) on tiles, with a choice of ways to use and seek advice."""

from collections.abc import Hashable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, field

from ...protocol.batch import Arrays, World
from ...protocol.compiled import Array, Record, kernel, layout
from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import SeatedStudent
from ...protocol.rows import NO_ACTION
from ...protocol.settings import Count, NotNegative, Number, Positive, Share
from ..td import TD, best_action, blank_td
from ..tiles import MOST_TILES, Tiles, random_offsets, tiling_of
from ..weights import bytes_per_lane
from .base import StudentSettings
from .initiative import ASKING, NOTE, Initiative, blank_initiative
from .memory import MOST_PIECES, USES, Memory, empty_memory, piece_layout

ROWS_AHEAD = 4


class TiledStudent(NamedTuple):
    tiles: Tiles
    td: TD
    memory: Memory
    initiative: Initiative
    lanes: Array

    @kernel
    def announce(self, observations: Array, announcements: Array) -> None:
        self.perceive(observations)
        for i, seen in enumerate(observations):
            self.fetch_ahead(observations, i)
            announcements[i].asks = self.intend(seen)
            announcements[i].action = self.lanes[seen.lane].intended

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for i, seen in enumerate(observations):
            self.fetch_ahead(observations, i)
            active = self.td.lanes[seen.lane].active
            self.memory.remember(self.td.weights, seen, active, advice[i])
            self.initiative.note(seen.lane, active[0], advice[i])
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
            self.memory.fetch_next(self.td.weights, number)

    @kernel
    def intend(self, seen: Record) -> bool:
        """Choose an action. Returns whether to ask for advice."""
        lane, learner = self.lanes[seen.lane], self.td.lanes[seen.lane]
        if not seen.evaluating:
            self.memory.extend(self.td.weights, seen, learner.active)
        self.td.evaluate(seen.lane)
        lane.intended = best_action(learner.q) if seen.evaluating else self.td.choose(seen.lane)
        if not lane.takes_initiative or seen.evaluating or seen.terminated or seen.truncated:
            return False
        reused = self.initiative.recall(seen.lane, learner.active[0])
        if reused != NO_ACTION:
            lane.intended = reused
            return False
        return self.initiative.wonders(seen.lane, learner.active[0], learner.q)

    @kernel
    def commit(self, seen: Record, action: int) -> None:
        """Learn as if the action had been its own choice, which is informed exploration."""
        if seen.evaluating:
            return
        if seen.step > 0:
            self.td.learn(seen.lane, seen.reward, action, seen.terminated)
        self.memory.rehearse(self.td.weights, seen.lane)
        if seen.terminated or seen.truncated:
            self.td.end_episode(seen.lane)
            self.memory.after_episode(seen.lane)
        else:
            self.td.take(seen.lane, action)


class Sarsa(StudentSettings, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = False

    epsilon: Share = 0.05
    alpha: Share = 0.08  # divided among the tilings
    gamma: Share = 1.0
    trace_decay: Share = field(default=0.9, name="lambda")
    traces: Literal["accumulating", "replacing"] = "accumulating"
    initial_q: Number = -250.0

    tilings: Annotated[int, Meta(ge=1, le=128)] = 8
    segments: Annotated[int, Meta(ge=1, le=10_000)] = 16
    most_tiles: Annotated[int, Meta(ge=1, le=2**22)] = MOST_TILES  # any more are hashed
    tiling_seed: Annotated[int, Meta(ge=0)] | None = None  # one tiling for all sessions

    advice: Literal["informed", "max-update", "margin"] = "informed"
    rehearsals: Count = 1  # remembered pieces that each step goes back to
    forgets: bool = False  # its advice, at the end of each episode
    margin: Positive = 50.0
    patience: Positive = 1.0  # margins' worth of contradiction that it takes to drop a piece
    reach: NotNegative = 0.0  # how far a piece carries, with each dimension scaled to 1

    ask: Literal["never", "important", "uncertain", "visits"] = "never"
    ask_threshold: NotNegative = 1.0
    reuse: Share = 0.0  # how much of its chance a piece of advice keeps at each replay

    def __post_init__(self) -> None:
        if self.reach and self.advice != "margin":
            raise ValueError('reach needs advice = "margin"')

    @classmethod
    def presets(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        return {"patience": 4.0} if table.get("reach") else {}  # neighbours jostle each other

    @classmethod
    def seat(cls, lanes: list[Self], begin: Begin) -> SeatedStudent:
        world, seeds = begin.world, [lane.seed for lane in begin.brief.lanes]
        tiles, tilings = lanes[0].tiles(world), lanes[0].tilings

        def fill(records: Array, *settings: str) -> None:
            for setting in settings:
                records[setting] = [getattr(lane, setting) for lane in lanes]

        td = blank_td(seeds, tiles.size, tilings, world.actions)
        fill(td.lanes, "epsilon", "gamma", "trace_decay", "initial_q", "off_policy")
        td.lanes["step_size"] = [lane.alpha / tilings for lane in lanes]
        td.lanes["replacing"] = [lane.traces == "replacing" for lane in lanes]

        budgets = [min(told.budget, begin.episodes * world.step_cap) for told in begin.brief.lanes]
        pieces = max(lane.pieces(budget) for lane, budget in zip(lanes, budgets, strict=True))
        memory = empty_memory(len(lanes), pieces, world.dimensions, tilings)
        fill(
            memory.lanes,
            "rehearsals",
            "forgets",
            "margin",
            "patience",
            "reach",
        )
        memory.lanes["use"] = [USES[lane.advice] for lane in lanes]
        memory.lanes["rate"] = np.minimum(2 * td.lanes["step_size"], 1)
        memory.lanes["scales"] = tiles.axes["scale"] / np.maximum(tiles.axes["segments"], 1)

        initiative = blank_initiative(seeds, max(lane.places(world) for lane in lanes))
        fill(initiative.lanes, "ask_threshold", "reuse")
        initiative.lanes["asking"] = [ASKING[lane.ask] for lane in lanes]

        own = np.zeros(len(lanes), _lane(world.dimensions, tilings))
        own["takes_initiative"] = [lane.asks() or lane.reuse > 0 for lane in lanes]
        own["offsets"] = [
            random_offsets(seed if same is None else same, world.dimensions, tilings)
            for seed, same in zip(seeds, (lane.tiling_seed for lane in lanes), strict=True)
        ]

        def keep() -> Arrays:
            if not begin.brief.keep:
                return {}
            start = td.lanes["initial_q"][:, None, None] / tilings
            return {
                "segments": np.tile(tiles.axes["segments"].astype(int), (len(lanes), 1)),
                "offsets": own["offsets"].copy(),
                "weights": td.weights.cells["base"] + start,
            }

        return SeatedStudent(TiledStudent(tiles, td, memory, initiative, own), keep)

    def tiles(self, world: World) -> Tiles:
        return tiling_of(world, self.segments, self.tilings, self.most_tiles)

    def pieces(self, budget: int) -> int:
        return 0 if self.advice == "informed" else min(budget, MOST_PIECES)

    def places(self, world: World) -> int:
        return self.tiles(world).size if self.ask == "visits" or self.reuse else 0

    def shape(self) -> Hashable:
        return Sarsa, self.tilings, self.segments, self.most_tiles

    def bytes_per_lane(self, world: World, budget: int) -> int:
        return (
            bytes_per_lane(self.tiles(world).size, world.actions)
            + self.pieces(budget) * piece_layout(world.dimensions, self.tilings).itemsize
            + self.places(world) * NOTE.itemsize
        )

    def asks(self) -> bool:
        return self.ask != "never"


class QLearning(Sarsa, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = True


def _lane(dimensions: int, tilings: int) -> np.dtype[np.void]:
    offsets = "offsets", "f8", (dimensions, tilings)
    return layout(offsets, ("intended", "i4"), ("takes_initiative", "i4"))
