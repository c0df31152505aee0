"""The teacher that learns to teach (Zimmer, Viappiani and Weng 2014, sections 4.1 and 5.2).

One episode of its own task is a student's whole session. It sees the student's state and announced
action, its budget and the episode number, and learns by Sarsa(λ) whether to advise.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec import field

from ...protocol.support.arrays import Array, Arrays, Record, fill, layout
from ...protocol.support.jit import inline, kernel
from ...protocol.support.settings import Count, Share
from ...protocol.world import World
from ..td import TD, blank_td
from ..tiles import TILINGS, Tiles, random_offsets, tiling_of
from ..weights import bytes_per_lane
from .base import LaneConfig, Learner, Rule, column, same_shapes
from .predictive import Predicting, predicting, predictor_bytes

SILENCE, ADVICE = 0, 1
SLOT = 3  # pieces of advice, or episodes, in one tile
MAX_SLOTS = 1000
EPISODES_IN_STEPS = 100  # a session in steps is taken for so many equal episodes
R_D = 1 / 0.9  # of Eq. 4, where r_max is the step cap


class Families(NamedTuple):
    """The paper's four families of features: g (state), h (announced), m (budget), l (episode)."""

    tiles: Tiles
    h: int  # where each family starts in the vector of weights
    m: int
    l: int  # noqa: E741
    size: int

    @kernel
    def features(self, lane: Record, asked: Record, length: int, active: Array) -> None:
        self.tiles.locate(asked.state, lane.state_offsets, active[:TILINGS])
        # With no budget left nothing is announced, and the last action taken stands in.
        action = asked.announced if asked.open else asked.previous
        pieces = lane.episode_budget - asked.remaining if lane.counts_given else asked.remaining
        budget = min(pieces / lane.scope[0], 1.0) * ((self.l - self.m) // TILINGS - 1)
        gone = (
            asked.total_steps[0] / length
            if len(asked.total_steps)
            else asked.episode / lane.scope[1]
        )
        episode = min(gone, 1.0) * ((self.size - self.l) // TILINGS - 1)
        for grid in range(TILINGS):
            budget_slot = np.int32(budget + lane.count_offsets[0, grid])
            episode_slot = np.int32(episode + lane.count_offsets[1, grid])
            active[TILINGS + grid] = self.h + (action + 1) * TILINGS + grid
            active[2 * TILINGS + grid] = self.m + budget_slot * TILINGS + grid
            active[3 * TILINGS + grid] = self.l + episode_slot * TILINGS + grid


class LearnedTiming(NamedTuple):
    families: Families
    td: TD
    lanes: Array
    learning: bool
    step_cap: int
    length: int  # of a session, in episodes or in steps
    no_mask: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        lane, learner = self.lanes[place], self.td.lanes[place]
        if asked.episode != lane.episode:
            lane.episode, lane.episode_budget = asked.episode, asked.remaining
        if asked.step > 0:
            lane.reward = teaching_reward(lane, asked, self.step_cap)
        if asked.terminated or asked.truncated:
            # There is nothing to decide here, so the reward waits for the next episode's start.
            played = asked.total_steps[0] if len(asked.total_steps) else asked.episode + 1
            if played == self.length:
                self.td.learn(place, lane.reward, SILENCE, True)
                self.td.end_episode(place)
            return False

        self.families.features(lane, asked, self.length, learner.active)
        self.td.evaluate(place, self.no_mask)
        if not self.learning:
            return self.td.choose(place, False, self.no_mask) == ADVICE
        choice = self.td.choose(place, True, self.no_mask) if asked.open else SILENCE
        if asked.episode > 0 or asked.step > 0:
            self.td.learn(place, lane.reward, choice, False)
        self.td.take(place, choice)
        return choice == ADVICE


@inline
def teaching_reward(lane: Record, asked: Record, step_cap: int) -> float:
    """Eq. 4; or, for tasks that have no goal to reach, the student's own reward."""
    if lane.shares_reward:
        return float(asked.reward)
    return float(step_cap - asked.step / R_D) if asked.success else -1.0


AUTHORS: dict[str, Any] = {"one_tiling": True}  # in all else, the defaults are theirs
PRINTED: dict[str, Any] = {
    "epsilon": 0.001,
    "gamma": 0.99,
    "lambda": 0.99,
    "traces": "accumulating",
    "budget_feature": "remaining",
    "one_tiling": False,
    "snapshot": "last",
}


class Sarsa(Learner, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = False
    lays_tiles: ClassVar[bool] = True

    preset: Literal["default", "authors", "printed"] = "default"  # for the settings not given
    training_sessions: Count = 8000
    epsilon: Share = 0.0001
    alpha: Share = 0.02  # divided among the tilings
    gamma: Share = 0.999
    trace_decay: Share = field(default=0.999, name="lambda")
    traces: Literal["accumulating", "replacing"] = "replacing"
    budget_feature: Literal["remaining", "given"] = "given"  # given: so far in this episode
    one_tiling: bool = False  # all the students that it trains on share their tiles
    snapshot: Literal["best", "last"] = "best"
    reward: Literal["goal", "task"] = "goal"
    predicts: bool = False  # guess the student's action, and hear no announcements

    @classmethod
    def presets(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        return {"authors": AUTHORS, "printed": PRINTED}.get(str(table.get("preset")), {})

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> Rule:
        policies = [config.files["policy"] for config in configs]
        families = _families(world, *policies[0]["scope"].tolist())
        td = blank_td([config.seed for config in configs], families.size, 4 * TILINGS, 2)
        fill(td.lanes, [own.settings for own in configs], "epsilon", "gamma", "trace_decay")
        td.lanes["step_size"] = column(configs, "alpha") / TILINGS
        td.lanes["replacing"] = [config.settings.traces == "replacing" for config in configs]
        td.weights.cells["base"] = [policy["weights"] for policy in policies]

        lanes = np.zeros(len(configs), _lane(world.dimensions))
        for part in ("state_offsets", "count_offsets", "scope"):
            lanes[part] = [policy[part] for policy in policies]
        lanes["counts_given"] = [policy["counts_given"][0] for policy in policies]
        lanes["shares_reward"] = [config.settings.reward == "task" for config in configs]
        lanes["episode"] = -1
        session = configs[0].learning, world.step_cap, configs[0].length
        rule = LearnedTiming(families, td, lanes, *session, np.zeros(0, np.uint8))
        return predicting(rule, configs, world) if configs[0].settings.predicts else rule

    @classmethod
    def keep(cls, rule: Any) -> Arrays:
        timing: Any = rule.rule if isinstance(rule, Predicting) else rule
        return {"weights": timing.td.weights.cells["base"][0].copy()}

    def untrained(self, world: World, budget: int, episodes: int, seed: int) -> Arrays:
        offsets = random_offsets(seed, world.dimensions + 2, TILINGS)
        return {
            "state_offsets": offsets[2:],
            "count_offsets": offsets[:2],
            "scope": np.array([max(budget, 1), episodes]),
            "counts_given": np.array([self.budget_feature == "given"], np.uint8),
            "weights": np.zeros((_families(world, budget, episodes).size, 2)),
        }

    def accepts(self, policy: Arrays, world: World) -> bool:
        if policy.get("scope", np.zeros(0)).shape != (2,) or not (policy["scope"] >= 1).all():
            return False
        budget, episodes = policy["scope"].astype(int).tolist()
        return same_shapes(policy, self.untrained(world, budget, episodes, 0)) and all(
            ((policy[part] >= 0) & (policy[part] < 1)).all()
            for part in ("state_offsets", "count_offsets")
        )

    def batch_key(self, files: Mapping[str, Arrays]) -> Hashable:
        return Sarsa, self.predicts, *files["policy"]["scope"]

    def bytes_per_lane(self, world: World) -> int:
        size = tiling_of(world).size
        return 2 * bytes_per_lane(size, 2) + self.predicts * predictor_bytes(world)

    def uses_announcements(self) -> bool:
        return not self.predicts


def _families(world: World, budget: int, episodes: int) -> Families:
    tiles = tiling_of(world)
    m = tiles.size + (world.actions + 1) * TILINGS  # one more, for no action yet
    budget_slots, episode_slots = (min(n // SLOT, MAX_SLOTS) + 1 for n in (budget, episodes))
    first_l = m + budget_slots * TILINGS
    return Families(tiles, tiles.size, m, first_l, first_l + episode_slots * TILINGS)


def _lane(dimensions: int) -> np.dtype[Any]:
    return layout(
        ("state_offsets", "f8", (dimensions, TILINGS)),
        ("count_offsets", "f8", (2, TILINGS)),
        ("scope", "f8", (2,)),  # the budget and the episodes that it was trained for
        ("reward", "f8"),
        ("episode", "i8"),
        ("episode_budget", "i8"),
        ("counts_given", "?"),
        ("shares_reward", "?"),
    )
