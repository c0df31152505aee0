"""The paper's student: Sarsa(λ) or Q(λ) on tiles, with a choice of ways to use and seek advice."""

from collections.abc import Hashable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent
from ...protocol.rows import DIVERGED, NO_ACTION
from ...protocol.support.arrays import Array, Arrays, Record, fill, layout
from ...protocol.support.jit import inline, kernel
from ...protocol.support.settings import Count, NotNegative, Number, Positive, Share
from ...protocol.world import MAX_VECTOR, World
from ..td import TD, blank_td
from ..tiles import MAX_TILES, SEGMENTS, TILINGS, Tiles, random_offsets, tiling_of
from ..weights import bytes_per_lane
from .asking import ASKING, NOTE, AskingAndReuse, blank_asking
from .base import StudentSettings
from .handover import OWN, Handover, blank_handover
from .imitator import TiledImitator, blank_imitator
from .memory import IMITATE, INFORMED, MAX_PIECES, USES, Memory, empty_memory, piece_layout

BLOCK = 16  # rows
TRIALS = 0.01, 0.1, 0.1, 4  # see `Handover`. Tiles learn slowly, so a trial is dear


class TiledStudent(NamedTuple):
    """It takes a block of rows through one stage after another. A lane's stages must wait for
    each other, and those of different lanes need not, so the processor overlaps them."""

    tiles: Tiles
    td: TD
    memory: Memory
    imitator: TiledImitator
    handover: Handover
    asking: AskingAndReuse
    lanes: Array

    @kernel
    def announce(self, observations: Array, announcements: Array) -> None:
        self.perceive(observations[:BLOCK])
        for first in range(0, len(observations), BLOCK):
            block, ahead = blocks(observations, first)
            self.perceive(ahead)
            self.intend(block, ahead, announcements[first:])
            for i, seen in enumerate(block, first):
                announcements[i].asks = self.asking.lanes[seen.lane].asks
                self.lanes[seen.lane].intended = announcements[i].action

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for first in range(0, len(observations), BLOCK):
            block, ahead = blocks(observations, first)
            for i, seen in enumerate(block, first):
                self.fetch_ahead(ahead, i - first)
                active = self.td.lanes[seen.lane].active
                if advice[i].action != NO_ACTION:
                    self.heed(seen, active, advice[i])
                self.asking.note(seen, active[0], advice[i])
                steps[i].action = bound_action(self.lanes[seen.lane].intended, advice[i])
            self.commit(block, steps[first:])

    @kernel
    def act(self, observations: Array, steps: Array) -> None:
        self.perceive(observations[:BLOCK])
        for first in range(0, len(observations), BLOCK):
            block, ahead = blocks(observations, first)
            self.perceive(ahead)
            self.intend(block, ahead, steps[first:])
            self.commit(block, steps[first:])

    @kernel
    def perceive(self, block: Array) -> None:
        for seen in block:
            offsets, active = self.lanes[seen.lane].offsets, self.td.lanes[seen.lane].active
            self.tiles.locate(seen.state, offsets, active)

    @kernel
    def intend(self, block: Array, ahead: Array, choices: Array) -> None:
        if self.memory.in_use:
            for seen in block:
                if not seen.evaluating:
                    self.memory.extend(self.td.weights, seen, self.td.lanes[seen.lane].active)
        for i, seen in enumerate(block):
            self.fetch_ahead(ahead, i)
            self.td.evaluate(seen.lane, seen.mask)
        for i, seen in enumerate(block):
            choices[i].action = self.td.choose(seen.lane, not seen.evaluating, seen.mask)
        if self.imitator.in_use:
            for i, seen in enumerate(block):
                self.imitate(seen, choices[i])
        if self.asking.in_use:
            for i, seen in enumerate(block):
                self.asking.consider(seen, self.td.lanes[seen.lane], choices[i])

    @kernel
    def heed(self, seen: Record, active: Array, advice: Record) -> None:
        lane = self.memory.lanes[seen.lane]
        if lane.use == INFORMED or (
            lane.use == IMITATE and not self.handover.take_advice(seen.lane)
        ):
            return
        piece = self.memory.remember(self.td.weights, seen, active, advice)
        if lane.use == IMITATE:
            self.imitator.fit_pieces(seen.lane, self.memory.pieces[seen.lane, : lane.count], piece)

    @kernel
    def imitate(self, seen: Record, choice: Record) -> None:
        if not seen.evaluating:
            self.handover.count_reward(seen)
        if self.handover.policy_for(seen) != OWN:
            action = self.imitator.opinion(seen, self.td.lanes[seen.lane].active)
            choice.action = choice.action if action == NO_ACTION else action

    @kernel
    def commit(self, block: Array, steps: Array) -> None:
        """Learn as if each action had been its own choice, which is informed exploration."""
        for i, seen in enumerate(block):
            if seen.step > 0 and not seen.evaluating:
                self.td.learn(seen.lane, seen.reward, steps[i].action, seen.terminated)
        if self.memory.in_use:
            for seen in block:
                if not seen.evaluating:
                    self.memory.rehearse(self.td.weights, seen.lane)
        for i, seen in enumerate(block):
            if seen.evaluating:
                continue
            if seen.terminated or seen.truncated:
                self.td.end_episode(seen.lane)
                self.memory.after_episode(seen.lane)
                if self.td.diverged(seen.lane):
                    steps[i].action = DIVERGED
            else:
                self.td.take(seen.lane, steps[i].action)

    @kernel
    def fetch_ahead(self, ahead: Array, row: int) -> None:
        """One row at a time, amid other work: a whole block at once would stall."""
        if row < len(ahead):
            number = ahead[row].lane
            self.td.weights.fetch(number, self.td.lanes[number].active)
            if self.memory.in_use:
                self.memory.fetch_next(self.td.weights, number)


@inline
def blocks(rows: Array, first: int) -> tuple[Array, Array]:
    """The block that starts at `first`, and the next."""
    return rows[first : first + BLOCK], rows[first + BLOCK : first + 2 * BLOCK]


class Sarsa(StudentSettings, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = False
    can_be_saved: ClassVar[bool] = True
    fewest_lanes: ClassVar[int] = 64  # they take a tenth as long as a round trip

    epsilon: Share = 0.05
    alpha: Share = 0.08  # divided among the tilings
    gamma: Share = 1.0
    trace_decay: Share = field(default=0.9, name="lambda")
    traces: Literal["accumulating", "replacing"] = "accumulating"
    initial_q: Number = -250.0

    tilings: Annotated[int, Meta(ge=1, le=128)] = TILINGS
    segments: Annotated[int, Meta(ge=1, le=10_000)] = SEGMENTS
    most_tiles: Annotated[int, Meta(ge=1, le=2**22)] = MAX_TILES  # any more are hashed
    tiling_seed: Annotated[int, Meta(ge=0)] | None = None  # one tiling for all sessions

    advice: Literal["informed", "max-update", "margin", "imitate"] = "informed"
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
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        world, seeds = begin.world, [lane.seed for lane in begin.brief.lanes]
        tiles, tilings = lanes[0].tiles(world), lanes[0].tilings

        td = blank_td(seeds, tiles.size, tilings, world.actions)
        fill(td.lanes, lanes, "epsilon", "gamma", "trace_decay", "initial_q", "off_policy")
        td.lanes["step_size"] = [lane.alpha / tilings for lane in lanes]
        td.lanes["replacing"] = [lane.traces == "replacing" for lane in lanes]

        budgets = [min(told.budget, begin.most_steps) for told in begin.brief.lanes]
        pieces = max(lane.pieces(budget) for lane, budget in zip(lanes, budgets, strict=True))
        memory = empty_memory(len(lanes), pieces, world, tilings)
        fill(memory.lanes, lanes, "rehearsals", "forgets", "margin", "patience", "reach")
        memory.lanes["use"] = [USES[lane.advice] for lane in lanes]
        memory.lanes["rate"] = np.minimum(2 * td.lanes["step_size"], 1)
        memory.lanes["scales"] = tiles.axes["scale"] / np.maximum(tiles.axes["segments"], 1)

        imitates = memory.lanes["use"] == IMITATE
        memory.lanes["rehearsals"][imitates] = 0
        imitator = blank_imitator(seeds, world, tiles.size * bool(imitates.any()))
        handover = blank_handover(begin, 2, TRIALS)
        asking = blank_asking(
            seeds,
            places=max(lane.places(world) for lane in set(lanes)),
            in_use=any(lane.asks() or lane.reuse for lane in lanes),
        )
        fill(asking.lanes, lanes, "ask_threshold", "reuse")
        asking.lanes["when"] = [ASKING[lane.ask] for lane in lanes]

        own = np.zeros(len(lanes), _lane(world.dimensions, tilings))
        own["offsets"] = [
            random_offsets(seed if same is None else same, world.dimensions, tilings)
            for seed, same in zip(seeds, (lane.tiling_seed for lane in lanes), strict=True)
        ]

        def keep() -> Arrays:
            if not begin.brief.keep:
                return {}
            start = td.lanes["initial_q"][:, None, None] / tilings
            weights, linear = td.weights.cells["base"] + start, {}
            if imitator.in_use:
                linear = {"linear": imitator.write_over(weights, handover.lanes["leader"] != OWN)}
            return linear | {
                "segments": np.tile(tiles.axes["segments"].astype(int), (len(lanes), 1)),
                "offsets": own["offsets"].copy(),
                "weights": weights[:, tiles.by_grid(tilings)],
            }

        return BuiltStudent(TiledStudent(tiles, td, memory, imitator, handover, asking, own), keep)

    def tiles(self, world: World) -> Tiles:
        return tiling_of(world, self.segments, self.tilings, self.most_tiles).weave()

    def pieces(self, budget: int) -> int:
        return 0 if self.advice == "informed" else min(budget, MAX_PIECES)

    def places(self, world: World) -> int:
        return self.tiles(world).size if self.ask == "visits" or self.reuse else 0

    def batch_key(self) -> Hashable:
        return Sarsa, self.tilings, self.segments, self.most_tiles

    def check_fits(self, world: World) -> None:
        if not world.is_vector:
            raise BadInput(
                f"student {self.name!r} lays tiles over a short vector, and this task's "
                f"observations are images, or have over {MAX_VECTOR} numbers: use the student 'dqn'"
            )

    def bytes_per_lane(self, world: World, budget: int, steps: int) -> int:
        return (
            bytes_per_lane(self.tiles(world).size, world.actions)
            + self.pieces(budget) * piece_layout(world, self.tilings).itemsize
            + self.places(world) * NOTE.itemsize
            + (self.advice == "imitate") * self.tiles(world).size * world.actions * 4
        )

    def with_features_from(self, seed: int) -> Self:
        return replace(self, tiling_seed=seed)

    def asks(self) -> bool:
        return self.ask != "never"


class QLearning(Sarsa, frozen=True, kw_only=True):
    off_policy: ClassVar[bool] = True


def _lane(dimensions: int, tilings: int) -> np.dtype[np.void]:
    offsets = "offsets", "f8", (dimensions, tilings)
    return layout(offsets, ("intended", "i8"))
