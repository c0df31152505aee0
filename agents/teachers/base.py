"""What a teacher provides: its settings, and a rule that says when to advise."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ...protocol.support.arrays import Array, Arrays, Record
from ...protocol.support.settings import AgentSettings, Label, Number, Share, beside
from ...protocol.world import World

Threshold = Number | Literal["auto"]


class Rule(Protocol):
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        """A kernel: whether to advise the lane at `place` among this rule's lanes.

        `values` are the expert's, for each action, if its settings have `needs_values`. A rule in
        training is also called where `asked.open` is not set; its answer then counts for nothing
        and `values` mean nothing.
        """


class LaneConfig[Own](NamedTuple):
    """What a rule is built from, for one lane."""

    settings: Own
    budget: int
    seed: int
    files: dict[str, Arrays]
    learning: bool  # it is in training, and so watches every step
    length: int  # of its session, in episodes or in steps


class TeacherSettings(AgentSettings, frozen=True, kw_only=True):
    advises: ClassVar[bool] = True
    has_expert: ClassVar[bool] = True
    needs_values: ClassVar[bool] = True  # its rule reads the expert's values
    lays_tiles: ClassVar[bool] = False  # over the state, so a large one is sketched for it
    tuned: ClassVar[str | None] = None  # the setting that may be "auto"

    noise: Share = 0.0  # the share of its advice that is wrong
    feedback: Literal["action", "pair"] = "action"
    class_size: Annotated[int, Meta(ge=1, le=256)] = 1  # students who share one budget
    expert: dict[str, Any] | None = None  # its own, in place of the experiment's

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> Rule:
        raise NotImplementedError

    @classmethod
    def keep(cls, rule: Any) -> Arrays:
        """What the rule has learned."""
        return {}

    def batch_key(self, files: Mapping[str, Arrays]) -> Hashable:
        """Teachers with equal keys can share a rule."""
        return type(self)

    def uses_announcements(self) -> bool:
        return False

    def sees_frames(self) -> bool:
        return False

    def bytes_per_lane(self, world: World) -> int:
        return 0

    def is_auto(self) -> bool:
        return self.tuned is not None and getattr(self, self.tuned) == "auto"

    def candidates(self, importances: Array) -> list[float]:
        """Values worth trying for `tuned`, given the importance of states that students visit."""
        quantiles = np.quantile(importances, [0.2, 0.4, 0.6, 0.75, 0.85, 0.93, 0.98])
        return sorted({0.0, *(float(f"{value:.3g}") for value in quantiles)})

    def practice(self) -> int:
        """Episodes that its expert plays first. The file "visits" counts where they went."""
        return 0

    def taught_episodes(self, episodes: int) -> int:
        """After so many of a session's episodes it has no more to say, and is not consulted."""
        return episodes

    def own_budget(self, world: World) -> int | None:
        """The budget that it needs, if that is not the experiment's to choose."""
        return None


class Learner(TeacherSettings, frozen=True, kw_only=True):
    """A teacher that is trained first. What it has learned reaches it as the file "policy"."""

    trainings: Annotated[int, Meta(ge=1, le=1000)] = 5  # independent; sessions use them in turn
    trained_with: Label | None = None  # a student's name; by default the one it will teach
    load: str | None = None  # a teacher's file from an earlier run

    def resolved(self, folder: Path) -> Self:
        return replace(self, load=beside(folder, self.load), trainings=1) if self.load else self

    def accepts(self, policy: Arrays, world: World) -> bool:
        """Whether a file is safe to use: kernels do not check their bounds."""
        raise NotImplementedError


def same_shapes(arrays: Arrays, model: Arrays) -> bool:
    ours, theirs = ({n: (a.shape, a.dtype) for n, a in own.items()} for own in (arrays, model))
    return ours == theirs


def column(configs: Sequence[LaneConfig[Any]], setting: str) -> Array:
    """One numeric setting, for each lane."""
    return np.array([getattr(config.settings, setting) for config in configs], float)
