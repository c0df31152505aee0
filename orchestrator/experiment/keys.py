"""The top-level keys of an experiment, and the defaults of those that set a session's length."""

from typing import Annotated, Self

from msgspec import Meta, field

from ...environment.tasks.base import TaskSettings
from ...protocol.errors import BadInput
from ...protocol.support.settings import Settings, check
from .parsing import MAX_CONDITIONS, Table

MAX_EPISODES, MAX_STEPS = 200_000_000, 20_000_000_000  # over all sessions and conditions

Agents = str | Table | Annotated[list[str | Table], Meta(min_length=1)]
Budget = Annotated[int, Meta(ge=0, le=10**9)]


class Keys(Settings, frozen=True, kw_only=True):
    task: str | Table
    episodes: Annotated[int, Meta(ge=1, le=10**6)] = 100
    steps: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # in place of `episodes`
    sessions: Annotated[int, Meta(ge=1, le=10**7)] = 100  # for each condition
    seed: Annotated[int, Meta(ge=0)] = 0
    budget: Budget | Annotated[list[Budget], Meta(min_length=1)] = 100
    evaluate_every: Annotated[int, Meta(ge=0, le=10**9)] = 0  # by default, see `filled`
    evaluation_episodes: Annotated[int, Meta(ge=1, le=1000)] = 1
    tuning_sessions: Annotated[int, Meta(ge=1, le=10**5)] = 32  # for each value tried
    save_students: bool = False
    deadline: Annotated[float, Meta(ge=0.01, le=86_400)] = 60.0  # seconds for one reply
    expert: str | Table = field(default_factory=dict)
    student: Agents
    teacher: Agents

    @property
    def in_steps(self) -> bool:
        return self.steps is not None

    @property
    def unit(self) -> str:
        return "steps" if self.in_steps else "episodes"

    @property
    def length(self) -> int:
        """Of a session, in its `unit`."""
        return self.steps or self.episodes

    @classmethod
    def filled(cls, given: Table, suited: Table, task: TaskSettings, earlier: int | None) -> Self:
        """`suited` are the task's defaults, and `earlier` is the folder's `evaluate_every`."""
        if "episodes" in given and given.get("steps"):
            raise BadInput("a session has one length: give either `episodes` or `steps`")
        table = suited | given | ({"steps": None} if "episodes" in given else {})
        keys = check(table, cls)
        possible = task.can_evaluate(keys.in_steps)
        if "evaluate_every" not in given:
            usual = _usual_evaluate_every(keys.length) if possible else 0
            every = usual if earlier is None or earlier > keys.length else earlier
            keys = check(table | {"evaluate_every": every}, cls)
        if keys.evaluate_every > keys.length:
            raise BadInput(
                f"evaluate_every is more than {keys.unit}, so nothing would be evaluated"
            )
        if keys.evaluate_every and not possible:
            raise BadInput(
                "this task remembers across resets or shares its state, and neither a copy nor a "
                "fork of it is independent, so evaluation would change the training: set "
                "evaluate_every = 0"
            )
        return keys

    def check_size(self, conditions: int) -> None:
        if conditions > MAX_CONDITIONS:
            raise BadInput(f"{conditions:,} conditions: the limit is {MAX_CONDITIONS:,}")
        total = conditions * self.sessions * self.length
        if total > (most := MAX_STEPS if self.in_steps else MAX_EPISODES):
            raise BadInput(
                f"conditions × sessions × {self.unit} is {total:,}: the limit is {most:,}"
            )


def _usual_evaluate_every(length: int) -> int:
    """About ten times a session, and as nearly as possible at its end."""
    if length > 10**6:
        return length // 10
    choices = range(max(length // 13, 1), max(length // 8, 1) + 1)
    return min(choices, key=lambda every: (length % every, abs(length / every - 10)))
