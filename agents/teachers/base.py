"""What a teacher provides: its settings, and a rule that says when to advise."""

from collections.abc import Hashable, Sequence
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from msgspec import Meta

from ...protocol.batch import Arrays, World
from ...protocol.compiled import Array, Record
from ...protocol.settings import Label, Number, Settings, Share

Threshold = Number | Literal["auto"]
Own = TypeVar("Own")


class Rule(Protocol):
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        """A kernel: whether to advise the lane at `place` among this rule's lanes.

        `values` are the expert's, for each action. A rule that watches is also called where
        `asked.open` is not set; its answer then counts for nothing and `values` mean nothing.
        """


class Seat(NamedTuple, Generic[Own]):
    """What a rule is built from, for one lane."""

    settings: Own
    budget: int
    seed: int
    files: dict[str, Arrays]


class TeacherSettings(Settings, frozen=True, kw_only=True):
    advises: ClassVar[bool] = True
    tuned: ClassVar[str | None] = None  # the setting that may be "auto"

    name: Label = ""  # the label in results; by default the kind
    noise: Share = 0.0  # the share of its advice that is wrong
    feedback: Literal["action", "pair"] = "action"
    class_size: Annotated[int, Meta(ge=1, le=256)] = 1  # students who share one budget
    expert: dict[str, Any] | None = None  # its own, in place of the experiment's

    @classmethod
    def rule(cls, seats: Sequence[Seat[Self]], world: World, episodes: int) -> Rule:
        raise NotImplementedError

    @classmethod
    def keep(cls, rule: Any) -> Arrays:
        """What the rule has learned."""
        return {}

    def shape(self) -> Hashable:
        """Teachers of equal shape can share a rule."""
        return type(self)

    def uses_announcements(self) -> bool:
        return False

    def watches(self) -> bool:
        """Whether it is to see every step, even with no budget left."""
        return False

    def candidates(self, importances: Array) -> list[float]:
        """Values worth trying for `tuned`, given the importance of states that students visit."""
        quantiles = np.quantile(importances, [0.2, 0.4, 0.6, 0.75, 0.85, 0.93, 0.98])
        return sorted({0.0, *(float(f"{value:.3g}") for value in quantiles)})

    def own_budget(self, world: World) -> int | None:
        """The budget that it needs, if that is not the experiment's to choose."""
        return None

    def program(self) -> tuple[str, ...]:
        """The command that starts it, unless it is built in."""
        return ()


def column(seats: Sequence[Seat[Any]], setting: str) -> Array:
    """One numeric setting, for each lane."""
    return np.array([getattr(seat.settings, setting) for seat in seats], float)
