"""A batch: the sessions that are played side by side, and what each role is told about them."""

from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from .support.arrays import Array, Arrays


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable, and checked field by field when it arrives from a peer."""


class World(Value, frozen=True):
    """What every role may know about the task."""

    actions: int
    low: list[float]
    high: list[float]
    discrete: bool  # states are whole numbers from `low` to `high`
    step_cap: int

    @property
    def dimensions(self) -> int:
        return len(self.low)

    @property
    def span(self) -> NDArray[np.float64]:
        return np.subtract(self.high, self.low, dtype=np.float64)

    def most_advice(self, budget: int, episodes: int) -> int:
        """How much of a budget one session could ever use."""
        return min(budget, episodes * self.step_cap)


class StateForm(Value, frozen=True):
    """How the task itself writes a state, which rows carry as a flat vector of floats."""

    shape: list[int]
    dtype: str
    is_tuple: bool = False

    def restore(self, states: Array) -> Array:
        return states.astype(self.dtype).reshape(len(states), *self.shape)


class Spec(Value, frozen=True):
    """A task or an agent, by kind and settings."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # purpose -> key of `Brief.files`


class Lane(Value, frozen=True):
    """One session, as one agent is told about it."""

    session: int
    seed: int
    agent: int = 0  # index into `Brief.agents`
    budget: int = 0  # a teacher's own; for a student, that of all its teachers
    may_ask: bool = False  # students only: teachers are consulted only when it asks
    may_compare: bool = False  # teachers only: advice may be a pair of actions


class Brief(Value, frozen=True):
    """One agent process's part in a batch. No other agent sees it."""

    lanes: list[Lane]
    agents: list[Spec]
    files: dict[str, Arrays] = field(default_factory=dict)
    keep: bool = False  # hand back what was learned when the batch ends


class Batch(Value, frozen=True):
    task: Spec
    episodes: int
    seeds: list[int]  # the task's, for each lane
    pools: list[int]  # for each lane, the first lane of those that share its budget
    student: Brief
    teachers: list[Brief]
    evaluate_every: int = 0
    evaluation_episodes: int = 1
    look_ahead: bool = False
    taught_episodes: list[int] | None = None  # for each lane, after which its teachers are let go
    alone: bool | None = None  # if it has programs: whether they have one session or class to play


def evaluations_in(episodes: int, evaluate_every: int, evaluation_episodes: int) -> int:
    """How many episodes of evaluation one session has."""
    return episodes // evaluate_every * evaluation_episodes if evaluate_every else 0
