"""What a neural student does at every step, between the calls to its networks."""

from typing import NamedTuple

import numpy as np

from ....protocol.referee import bound_action
from ....protocol.rows import DIVERGED, NO_ACTION
from ....protocol.support.arrays import Array, Record, layout
from ....protocol.support.jit import kernel
from ....protocol.support.masks import any_allowed, rule_out
from ....protocol.support.rng import STREAM, uniform
from ...td import BLOWN_UP, best_action
from ..handover import OWN, Handover, progress
from .replay import Pieces, Replay

# The rows of `Actor.flags`, which say for each lane what this tick has to do.
READS_Q, READS_IMITATOR, LEARNS, LEARNS_WITH_MARGIN, TRAINING, ADVISED = range(6)

LANE = layout(
    ("steps", "i8"),
    ("policy", "i8"),  # that plays this tick
    ("explores_from", "f8"),  # a share of the session
    ("stream", *STREAM),
    ("earned", "f8"),  # the sizes of all its scaled rewards together
    ("diverged", "i8"),
)
RULES = layout(
    *[(name, "f8") for name in ("reward_scale", "epsilon", "exploration", "length")],
    *[(name, "i8") for name in ("learning_starts", "train_every", "imitator", "margin")],
)


class Actor(NamedTuple):
    replay: Replay
    pieces: Pieces
    handover: Handover
    rules: Array  # one record
    lanes: Array
    flags: Array  # [purpose, lane]
    states: Array  # [lane]: the latest
    values: Array  # [lane, policy, action]
    weights: Array  # [lane]: of the margin loss
    actions: Array  # [row]: as it intends

    @kernel
    def take_steps(self, observations: Array) -> int:
        """Remember the steps, and draw batches. Returns the flags that any lane has, as bits."""
        rules, raised = self.rules[0], 0
        for flags in self.flags:
            flags[:] = False
        for seen in observations:
            lane, ended = self.lanes[seen.lane], seen.terminated or seen.truncated
            if not seen.evaluating:
                self.replay.add_step(seen, self.states[seen.lane], seen.reward * rules.reward_scale)
                self.handover.count_reward(seen)
                lane.earned += abs(seen.reward) * rules.reward_scale
                self.flags[TRAINING, seen.lane] = not ended
                self.weights[seen.lane] = 1 - progress(seen, rules.length)
                lane.steps += seen.step > 0
                due = lane.steps >= rules.learning_starts and lane.steps % rules.train_every == 0
                if seen.step and due:
                    self.replay.draw_batch(seen.lane)
                    guided = rules.margin and self.handover.lanes[seen.lane].leader != OWN
                    self.flags[LEARNS_WITH_MARGIN if guided else LEARNS, seen.lane] = True
            lane.policy = self.handover.policy_for(seen)
            if not ended:
                reads = READS_IMITATOR if lane.policy == rules.imitator else READS_Q
                self.flags[reads, seen.lane] = True
            for purpose in range(len(self.flags)):
                raised |= self.flags[purpose, seen.lane] << purpose
        return raised

    @kernel
    def choose_actions(self, observations: Array) -> None:
        for row, seen in enumerate(observations):
            lane = self.lanes[seen.lane]
            self.actions[row] = 0
            if not (seen.terminated or seen.truncated):
                values = self.values[seen.lane, lane.policy]
                # Adam's steps are bounded, so values that have blown up tend to stay finite.
                blown_up = not abs(values[0]) <= BLOWN_UP * (1 + lane.earned)
                lane.diverged |= blown_up and not seen.evaluating
                rule_out(seen.mask, values)
                self.actions[row] = best_action(values)
                if blown_up or lane.diverged:
                    self.actions[row] = any_allowed(seen.mask, len(values), 0.0)
                if not seen.evaluating:
                    self.explore(seen, row)

    @kernel
    def explore(self, seen: Record, row: int) -> None:
        """Only its own policy does, so no advice is spent on a random action of another."""
        rules, lane = self.rules[0], self.lanes[seen.lane]
        now = progress(seen, rules.length)
        if self.handover.is_undisturbed(seen.lane):
            lane.explores_from = now
        left = 1 - (now - lane.explores_from) / rules.exploration if rules.exploration else 0.0
        epsilon = rules.epsilon + (1 - rules.epsilon) * max(left, 0.0)
        draw = uniform(lane.stream)
        if lane.policy == OWN and draw < epsilon:
            self.actions[row] = any_allowed(seen.mask, self.values.shape[2], draw / epsilon)

    @kernel
    def obey(self, observations: Array, advice: Array, steps: Array) -> bool:
        """Take the steps. Returns whether any lane has new advice to learn from."""
        advised = False
        for row, seen in enumerate(observations):
            steps[row].action = bound_action(self.actions[row], advice[row])
            if seen.evaluating:
                continue
            self.replay.add_action(seen.lane, steps[row].action)
            if (seen.terminated or seen.truncated) and self.lanes[seen.lane].diverged:
                steps[row].action = DIVERGED
            if advice[row].action != NO_ACTION and self.handover.take_advice(seen.lane):
                self.pieces.add_piece(seen, self.states[seen.lane], advice[row])
                self.flags[ADVISED, seen.lane] = advised = True
        return advised


def blank_lanes(seeds: list[int]) -> Array:
    lanes = np.zeros(len(seeds), LANE)
    lanes["stream"][:, 0] = seeds
    return lanes
