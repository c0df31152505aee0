"""What a student can do about advice unprompted: ask for it, and reuse what it was told.

Asking when important or uncertain is from Amir et al. (2016), asking by visits from da Silva et al.
(2017), and decaying reuse from Zhu et al. (2020). A "place" is a tile of the first tiling.
"""

from typing import NamedTuple

import numpy as np

from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import kernel
from ...protocol.support.masks import allows
from ...protocol.support.rng import STREAM, uniform
from ...protocol.support.seeds import derive_seed
from ..td import importance

NEVER, IMPORTANT, UNCERTAIN, VISITS = range(4)
ASKING = {"never": NEVER, "important": IMPORTANT, "uncertain": UNCERTAIN, "visits": VISITS}

NOTE = layout(
    ("visits", "i4"),
    ("asks_from", "i4"),  # the first episode in which the student may ask here again
    ("advised", "i4"),
    ("chance", "f4"),
)
_LANE = layout(
    ("ask_threshold", "f8"), ("reuse", "f8"), ("stream", *STREAM), ("when", "i4"), ("asks", "i4")
)


class AskingAndReuse(NamedTuple):
    notes: Array  # [lane, place]
    lanes: Array
    in_use: bool  # by any lane

    @kernel
    def consider(self, seen: Record, learner: Record, choice: Record) -> None:
        """Change the choice to advice that it recalls, or else decide whether to ask."""
        lane, place = self.lanes[seen.lane], learner.active[0]
        lane.asks = False
        if seen.evaluating or seen.terminated or seen.truncated:
            return
        recalled = self.recall(seen.lane, place)
        if recalled == NO_ACTION or not allows(seen.mask, recalled):
            lane.asks = self.wants_advice(seen, place, learner.q)
        else:
            choice.action = recalled

    @kernel
    def recall(self, number: int, place: int) -> int:
        """The advice stored for this place, with a chance that decays at each replay."""
        lane = self.lanes[number]
        if lane.reuse and uniform(lane.stream) < self.notes[number, place].chance:
            self.notes[number, place].chance *= lane.reuse
            return int(self.notes[number, place].advised)
        return NO_ACTION

    @kernel
    def note(self, seen: Record, place: int, advice: Record) -> None:
        lane = self.lanes[seen.lane]
        if advice.action != NO_ACTION and (lane.reuse or lane.when == VISITS):
            note = self.notes[seen.lane, place]
            note.advised, note.chance, note.asks_from = advice.action, 1, seen.episode + 1

    @kernel
    def wants_advice(self, seen: Record, place: int, values: Array) -> bool:
        """Whether to ask, given its own action values."""
        lane = self.lanes[seen.lane]
        if lane.when == IMPORTANT:
            return bool(importance(values) > lane.ask_threshold)
        if lane.when == UNCERTAIN:
            return bool(importance(values) < lane.ask_threshold)
        if lane.when == VISITS:
            note = self.notes[seen.lane, place]
            chance = 1.5 ** -np.sqrt(note.visits)
            note.visits += 1
            return bool(seen.episode >= note.asks_from and uniform(lane.stream) < chance)
        return False


def blank_asking(seeds: list[int], places: int, in_use: bool) -> AskingAndReuse:
    """The caller fills in each lane's settings."""
    lanes = np.zeros(len(seeds), _LANE)
    lanes["stream"][:, 0] = [derive_seed(seed, "initiative") for seed in seeds]
    return AskingAndReuse(np.zeros((len(seeds), places), NOTE), lanes, in_use)
