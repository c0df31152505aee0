"""What comes back from a batch."""

from dataclasses import dataclass
from typing import Self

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

    def whole(self) -> Self:
        if self.fault is not None:
            raise self.fault
        return self

    def means(self, column: str) -> dict[tuple[int, int], float]:
        """The mean over each session's episodes, by tag and session."""
        means = self.whole().episodes[column].reshape(len(self.lanes), -1).mean(1)
        return dict(zip(map(tuple, self.lanes.tolist()), means, strict=True))
