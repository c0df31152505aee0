"""Chooses between a student's own policy and those that it has fitted to advice.

A fitted policy leads from the first piece of advice. Each episode is played by one policy, and what
each earns is remembered, with the latest part of the session counting most. A fitted policy that
does no better than the student's own at its first trial loses the lead at once. After that, a
policy takes the lead when it has proved better. The others keep a share of the steps, which falls
as they fall behind, and the leader finishes an episode of theirs that has grown long and is behind.
"""

import math
from typing import NamedTuple

import numpy as np

from ...protocol.messages import Begin
from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import inline, kernel

OWN = 0
FORGETTING = 4.0  # an episode's weight is its time, as a share of the present time, to this power
PATIENCE = 1.25  # times the length of the leader's episodes
PROOF = 1.5  # standard errors by which a policy must be ahead to take the lead


class Handover(NamedTuple):
    lanes: Array
    least_share: float  # of the steps, for each policy
    first_trial: float  # of its own policy, as a share of the session
    undisturbed: float  # the share until which that is the only trial
    second_chances: int  # for a fitted policy that has lost the lead, and then gets new advice
    length: int  # of a session, in episodes or in steps

    @kernel
    def take_advice(self, number: int) -> bool:
        """At each piece. The first hands the rest of the episode to the last policy.

        Returns whether to fit the piece. A trial of the student's own policy strays far from where
        the leader goes, and advice for such states would distort a policy that has few pieces.
        """
        lane = self.lanes[number]
        lane.advice_left -= 1
        if not lane.imitating and len(lane.weights) > 1:
            lane.imitating = True
            lane.leader = lane.player = len(lane.weights) - 1
        elif (
            lane.tried and lane.player == lane.leader == OWN and lane.chances < self.second_chances
        ):
            lane.player, lane.chances = len(lane.weights) - 1, lane.chances + 1
            lane.weights[lane.player] = 0.0
        return bool(lane.player != OWN or lane.leader == OWN)

    @kernel
    def is_undisturbed(self, number: int) -> bool:
        return bool(self.lanes[number].imitating and not self.lanes[number].comparing)

    @kernel
    def policy_for(self, seen: Record) -> int:
        lane = self.lanes[seen.lane]
        return int(lane.leader if seen.evaluating or lane.given_up else lane.player)

    @kernel
    def count_reward(self, seen: Record) -> None:
        """For each observation of training."""
        lane = self.lanes[seen.lane]
        lane.earned += seen.reward
        if lane.player != lane.leader and not lane.given_up:
            overdue = seen.step * lane.weights[lane.leader] > PATIENCE * lane.steps[lane.leader]
            lane.given_up = overdue and lane.earned < lane.means[lane.leader]
            lane.earned_alone = lane.earned
        if seen.terminated or seen.truncated:
            if lane.given_up:
                lane.earned = min(lane.earned, lane.earned_alone)
            if lane.imitating:
                remember_episode(lane, seen.step)
                self.hand_over(lane, progress(seen, self.length) if lane.advice_left > 0 else 1.0)
            lane.earned, lane.given_up = 0.0, False

    @kernel
    def hand_over(self, lane: Record, now: float) -> None:
        """Advice that is given in a trial is wasted, so there are few until it has run out."""
        if lane.player == OWN and not lane.tried:
            lane.tried = True
            lane.leader = OWN if advantage(lane, OWN) >= 0 else lane.leader
        for policy in range(len(lane.weights)):
            if lane.weights[policy] and advantage(lane, policy) > PROOF:
                lane.leader = policy
        lane.comparing |= lane.leader == OWN or now >= self.undisturbed
        lane.player = lane.leader
        if not lane.tried and now >= self.first_trial:
            lane.player = OWN
        elif lane.comparing:
            self.choose_player(lane)

    @kernel
    def choose_player(self, lane: Record) -> None:
        """The one that is furthest behind its share of the steps, or else the leader."""
        most_owed, total = 0.0, 0.0
        for steps in lane.steps:
            total += steps
        for policy in range(len(lane.weights)):
            # Its chance of being the better, shared among the policies.
            chance = math.erfc(-advantage(lane, policy) / math.sqrt(2)) / len(lane.weights)
            share = max(chance, self.least_share)
            if lane.leader == OWN:  # which needs the steps to learn from
                share = self.least_share / (1 if lane.advice_left > 0 else 5)
            owed = share * total - lane.steps[policy]
            if policy != lane.leader and owed > most_owed:
                lane.player, most_owed = policy, owed


@inline
def progress(seen: Record, length: float) -> float:
    """The share of the session that has been played."""
    return float((seen.total_steps[0] if len(seen.total_steps) else seen.episode) / length)


@inline
def remember_episode(lane: Record, steps: int) -> None:
    kept = (lane.time / (lane.time + steps)) ** FORGETTING
    lane.time += steps
    for policy in range(len(lane.weights)):
        lane.weights[policy] *= kept
        lane.steps[policy] *= kept
    player = lane.player
    surprise, before = lane.earned - lane.means[player], lane.weights[player]
    lane.weights[player] += 1
    lane.steps[player] += steps
    lane.means[player] += surprise / lane.weights[player]
    lane.squares = kept * lane.squares + surprise**2 * before / (before + 1)
    lane.episodes = kept * lane.episodes + before / (before + 1)


@inline
def advantage(lane: Record, policy: int) -> float:
    """How far a policy's mean is above the leader's, in standard errors. 0 if that is unknown."""
    own, leaders = lane.weights[policy], lane.weights[lane.leader]
    if not (own and leaders):
        return 0.0
    variance = (
        lane.squares / max(lane.episodes, 1e-9) * (1 / max(own, 0.25) + 1 / max(leaders, 0.25))
    )
    return float((lane.means[policy] - lane.means[lane.leader]) / math.sqrt(variance + 1e-12))


def blank_handover(
    begin: Begin, policies: int, trials: tuple[float, float, float, int]
) -> Handover:
    lane = layout(
        *[(name, "f8", (policies,)) for name in ("means", "weights", "steps")],
        *[(name, "f8") for name in ("earned", "earned_alone", "time", "squares", "episodes")],
        *[(name, "i4") for name in ("leader", "player", "advice_left", "chances")],
        *[(flag, "i4") for flag in ("imitating", "comparing", "tried", "given_up")],
    )
    lanes = np.zeros(len(begin.brief.lanes), lane)
    lanes["advice_left"] = [own.budget for own in begin.brief.lanes]
    return Handover(lanes, *trials, begin.episodes)
