"""Algorithm 1, one step at a time: go where confidence times value is highest."""

import math
from typing import NamedTuple

from ....protocol.errors import Fault
from ....protocol.referee import bound_action
from ....protocol.rows import DIVERGED
from ....protocol.support.arrays import Array, Record, layout
from ....protocol.support.jit import kernel
from ....protocol.support.rng import STREAM, uniform
from .coarse import CoarseCritic
from .fine import FineCritic
from .memory import Experience
from .training import fit_examples, learn_online

LANE = layout(
    *[(setting, "f8") for setting in ("tau", "epsilon", "samples", "rate", "online_rate")],
    ("stream", *STREAM),
    ("intended", "i8"),
    ("led_steps", "i8"),  # in this episode
    ("incremental", "?"),
    ("fine_critic", "?"),
)


class TwoCritics(NamedTuple):
    coarse: CoarseCritic
    fine: FineCritic
    memory: Experience
    lanes: Array

    @kernel
    def announce(self, observations: Array, announcements: Array) -> None:
        for i, seen in enumerate(observations):
            lane = self.lanes[seen.lane]
            if not seen.evaluating:
                self.take_in(seen)
            if not (seen.terminated or seen.truncated):
                lane.intended = self.best_successor(seen)
            announcements[i].action = lane.intended

    @kernel
    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        for i, seen in enumerate(observations):
            steps[i].action = bound_action(self.lanes[seen.lane].intended, advice[i])
            self.step_to(seen, steps[i], steps[i].action == advice[i].action)

    @kernel
    def act(self, observations: Array, steps: Array) -> None:
        self.announce(observations, steps)
        for i, seen in enumerate(observations):
            self.step_to(seen, steps[i], False)

    @kernel
    def best_successor(self, seen: Record) -> int:
        """The action that leads to the highest T(S) = C(S) × V(s), where V = exp(-J / τ)."""
        lane, explores = self.lanes[seen.lane], not seen.evaluating
        if explores and lane.epsilon and uniform(lane.stream) < lane.epsilon:
            return int(uniform(lane.stream) * len(seen.goals))
        best, highest, ties = 0, -math.inf, 0
        for action in range(len(seen.goals)):
            successor = seen.successors[action]
            log_value = -self.coarse.cost_to_go(seen.lane, successor) / lane.tau
            log_trust = math.log(self.fine.confidence_in(seen.lane, successor)) + log_value
            if seen.goals[action]:
                log_trust = math.inf
            if log_trust > highest:
                best, highest, ties = action, log_trust, 1
            elif log_trust == highest and explores:
                ties += 1
                if uniform(lane.stream) * ties < 1:
                    best = action
        return best

    @kernel
    def step_to(self, seen: Record, step: Record, led: bool) -> None:
        """Only a step of its own choosing says anything about the coarse critic."""
        lane = self.lanes[seen.lane]
        if seen.evaluating:
            return
        if seen.terminated or seen.truncated:
            if self.coarse.diverged(seen.lane):
                step.action = DIVERGED
        elif led:
            lane.led_steps += 1
        elif lane.fine_critic:
            self.fine.devalue(seen.lane, seen.successors[step.action])

    @kernel
    def take_in(self, seen: Record) -> None:
        if seen.reward > 0:
            raise Fault("critic-critic learns costs, so it needs a task with no positive reward")
        moment = self.memory.next_moment(seen)
        self.coarse.project_onto(seen.state, moment.point)
        moment.cost = -seen.reward
        if seen.terminated or seen.truncated:
            self.look_back(seen)

    @kernel
    def look_back(self, seen: Record) -> None:
        """Learn from the episode that has ended. One that was led to failure teaches nothing."""
        lane = self.lanes[seen.lane]
        if lane.led_steps < seen.step:
            self.fine.close_trace(seen.lane, seen.success)
            self.memory.keep_as_own(seen.lane)
            if lane.incremental:
                learn_online(self.coarse, self.memory, seen.lane, lane.online_rate, lane.stream)
        elif seen.success:
            self.memory.keep_as_example(seen.lane)
            fit_examples(self.coarse, self.memory, seen.lane, lane.samples, lane.rate, lane.stream)
        lane.led_steps = 0
