"""The episodes that the coarse critic learns from: every example, and the student's latest."""

from typing import NamedTuple

import numpy as np

from ....protocol.support.arrays import Array, Record, layout
from ....protocol.support.jit import copy, kernel
from ....protocol.support.rng import uniform

RECENT = 20
RING = RECENT + 1  # the episode under way needs a place too

_EPISODE = layout(("start", "i8"), ("end", "i8"), ("success", "?"))
_LANE = layout(("own", "i8"), ("examples", "i8"), ("worst_cost", "f8"))


class Experience(NamedTuple):
    lanes: Array
    episodes: Array  # [lane]: a ring of its own episodes, then the examples; each spans some tape
    tape: Array  # [lane, moment]: a projected state, and the cost of the step that led to it

    @kernel
    def next_moment(self, seen: Record) -> Record:
        """Make the episode under way reach this observation. Returns the moment to fill in."""
        episode = self.episodes[seen.lane, self.lanes[seen.lane].own % RING]
        episode.end, episode.success = episode.start + seen.step + 1, seen.success
        return self.tape[seen.lane, episode.end - 1]

    @kernel
    def keep_as_own(self, number: int) -> None:
        self.lanes[number].own += 1

    @kernel
    def keep_as_example(self, number: int) -> None:
        lane, episodes, tape = self.lanes[number], self.episodes[number], self.tape[number]
        led, example = episodes[lane.own % RING], episodes[RING + lane.examples]
        example.end, example.success, total = example.start, True, 0.0
        for moment in tape[led.start : led.end]:
            copy(moment.point, tape[example.end].point)
            tape[example.end].cost = moment.cost
            example.end += 1
            total += moment.cost
        episodes[RING + lane.examples + 1].start = example.end
        lane.examples, lane.worst_cost = lane.examples + 1, max(lane.worst_cost, total)

    @kernel
    def latest_own(self, number: int) -> Record:
        return self.episodes[number, (self.lanes[number].own - 1) % RING]

    @kernel
    def any_own(self, number: int, stream: Array) -> Record:
        own = self.lanes[number].own
        return self.episodes[number, (own - 1 - int(uniform(stream) * min(own, RECENT))) % RING]

    @kernel
    def any_example(self, number: int, stream: Array) -> Record:
        return self.episodes[number, RING + int(uniform(stream) * self.lanes[number].examples)]


def blank_memory(lanes: int, inputs: int, step_cap: int, advice: int) -> Experience:
    """Room for all the examples that this much advice can lead, though each be one step long."""
    moment = layout(("point", "f4", (inputs,)), ("cost", "f4"))
    memory = Experience(
        np.zeros(lanes, _LANE),
        np.zeros((lanes, RING + advice + 1), _EPISODE),
        np.zeros((lanes, RING * (step_cap + 1) + 2 * advice), moment),
    )
    memory.episodes["start"][:, : RING + 1] = np.arange(RING + 1) * (step_cap + 1)
    return memory
