"""A batch: the sessions that are played side by side, and what each role is told about them."""

from typing import Any

from msgspec import Struct, field

from .support.arrays import Arrays


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable, and checked field by field when it arrives from a peer."""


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
    episodes: int  # in a session; with `steps`, the most that there could be
    seeds: list[int]  # the task's, for each lane
    pools: list[int]  # for each lane, the first lane of those that share its budget
    student: Brief
    teachers: list[Brief]
    evaluate_every: int = 0  # episodes, or with `steps`, steps
    evaluation_episodes: int = 1
    look_ahead: bool = False
    taught_episodes: list[int] | None = None  # for each lane, after which its teachers are let go
    alone: bool | None = None  # if it has programs: whether they have one session or class to play
    steps: int = 0  # in a session, if that is what ends it
    frames: bool = False  # teachers see the task as it is rendered
    ledger_states: bool = True
    film: int | None = None  # play only to the end of this episode, and hand it back as PNG images
    enough: float | None = None  # a session ends early at an evaluation with this mean reward


def evaluations_in(length: int, evaluate_every: int, evaluation_episodes: int) -> int:
    """How many episodes of evaluation a session of so many episodes, or steps, has."""
    return length // evaluate_every * evaluation_episodes if evaluate_every else 0
