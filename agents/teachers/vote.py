"""Several teachers, each a process with a budget of its own. The referee counts their votes."""

import itertools
from typing import Annotated, Any

from msgspec import Meta

from ...protocol.support.settings import Positive
from .base import TeacherSettings


class Vote(TeacherSettings, frozen=True, kw_only=True):
    members: Annotated[list[str | dict[str, Any]], Meta(min_length=2, max_length=16)]
    shares: list[Positive] | None = None  # of the budget; by default equal

    def __post_init__(self) -> None:
        if self.shares is not None and len(self.shares) != len(self.members):
            raise ValueError("shares must have one number for each of the members")
        if self.noise or self.feedback != "action" or self.expert is not None:
            raise ValueError("noise, feedback and expert belong to the members")

    def budgets(self, total: int) -> list[int]:
        """Each member's part of the budget, so that a vote costs what one teacher does."""
        shares = self.shares or [1.0] * len(self.members)
        edges = [round(total * sum(shares[:n]) / sum(shares)) for n in range(len(shares) + 1)]
        return [after - before for before, after in itertools.pairwise(edges)]
