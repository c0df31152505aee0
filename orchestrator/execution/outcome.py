"""What comes back from a batch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...protocol.errors import Fault
from ...protocol.messages import Done
from ...protocol.support.arrays import Array


@dataclass
class Outcome:
    """The records of a batch's finished sessions, in lane order. After a fault, some are absent."""

    lanes: Array  # [lane]: its tag and its session
    episodes: Array
    evaluations: Array
    ledger: Array
    done: Done | None
    fault: Fault | None
    built_in_student: bool = True

    def whole(self) -> Self:
        if self.fault is not None:
            raise self.fault
        return self

    def means(self, column: str) -> dict[tuple[int, int], float]:
        """By tag and session: the mean over its whole episodes, or else of its unfinished one."""
        episodes = self.whole().episodes
        episodes = episodes[(episodes["unfinished"] == 0) | (episodes["episode"] == 0)]
        starts = episodes["lane"].searchsorted(range(1, len(self.lanes)))
        means = [float(own.mean()) for own in np.split(episodes[column], starts)]
        return dict(zip(map(tuple, self.lanes.tolist()), means, strict=True))
