"""A teacher that advises where a linear score is positive. Policy search finds the weights."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Meta

from ...protocol.support.arrays import Array, Arrays, Record, layout
from ...protocol.support.jit import kernel
from ...protocol.support.settings import Count
from ...protocol.world import World
from ..td import best_action, importance
from ..tiles import Tiles, lay_tiles
from .base import LaneConfig, Learner, same_shapes

BIAS, MISTAKE, LOSS, IMPORTANCE, BUDGET_LEFT, EARLINESS, STEP, QUIET, FIRST_ACTION = range(9)
GRID, CELLS = 7, 64  # 8 cells along each dimension, hashed if that makes more than 64
LONG_QUIET = 20  # steps since the last advice


class LinearScore(NamedTuple):
    weights: Array  # [lane, input]
    lanes: Array
    grid: Tiles
    centred: Array
    step_cap: int

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        lane, weights = self.lanes[place], self.weights[place]
        best = best_action(values)
        loss = (values[best] - values[asked.announced]) / lane.usual_importance
        stake = importance(values) / lane.usual_importance
        self.grid.locate(asked.state, self.centred, lane.cell)
        score = (
            weights[BIAS]
            + weights[MISTAKE] * (asked.announced != best)
            + weights[LOSS] * 2 * loss / (1 + loss)
            + weights[IMPORTANCE] * 2 * stake / (1 + stake)
            + weights[BUDGET_LEFT] * asked.remaining / lane.budget
            + weights[EARLINESS] * 2 / (1 + asked.episode / 3)
            + weights[STEP] * asked.step / self.step_cap
            + weights[QUIET] * min(lane.quiet / LONG_QUIET, 1.0)
            + weights[FIRST_ACTION + best]
            + weights[FIRST_ACTION + len(values) + lane.cell[0]]
        )
        lane.quiet = 0 if score > 0 else lane.quiet + 1
        return bool(score > 0)


class Search(Learner, frozen=True, kw_only=True):
    lays_tiles: ClassVar[bool] = True

    rounds: Count = 30
    candidates_per_round: Annotated[int, Meta(ge=4, le=10_000)] = 80
    trial_sessions: Annotated[int, Meta(ge=1, le=1000)] = 4  # for each candidate

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> LinearScore:
        lanes = np.zeros(len(configs), _LANE)
        lanes["usual_importance"] = [config.files["policy"]["scale"][0] for config in configs]
        lanes["budget"], lanes["quiet"] = [config.budget for config in configs], LONG_QUIET
        weights = np.array([config.files["policy"]["weights"] for config in configs], float)
        grid = lay_tiles(world.low, world.high, [GRID] * world.dimensions, 1, CELLS)
        return LinearScore(
            weights, lanes, grid, np.full((world.dimensions, 1), 0.5), world.step_cap
        )

    def untrained(self, world: World, usual_importance: float) -> Arrays:
        """Mistake correcting with no threshold: the place to search from."""
        weights = np.zeros(FIRST_ACTION + world.actions + CELLS)
        weights[[BIAS, MISTAKE]] = -1.0, 2.0
        return {"weights": weights, "scale": np.array([usual_importance or 1.0])}

    def accepts(self, policy: Arrays, world: World) -> bool:
        return same_shapes(policy, self.untrained(world, 1.0))

    def uses_announcements(self) -> bool:
        return True


_LANE = layout(("usual_importance", "f8"), ("budget", "f8"), ("quiet", "f8"), ("cell", "u4", (1,)))
