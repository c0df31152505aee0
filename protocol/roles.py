"""What each role must be able to do, whether it is compiled, written in Python, or far away.

Every method takes rows (see `rows`) and fills in one answer for each, in the same order.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from .messages import Begin, Join
from .support.arrays import Array, Arrays


class Task(Protocol):
    def advance(self, observations: Array, actions: Array) -> None:
        """Complete each observation: a start where `step` is 0, else after `actions[lane]`.

        An evaluation may come in the middle of a lane's episode, which must then go on unharmed.
        """


class Student(Protocol):
    def announce(self, observations: Array, announcements: Array) -> None:
        """Say what it intends to do."""

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        """Take the announced actions, or the advised ones."""

    def act(self, observations: Array, steps: Array) -> None:
        """Choose and take actions, in a tick where nobody may advise."""


class Teacher(Protocol):
    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        """Advise an action, or `NO_ACTION` to stay silent, and say where the expert was called."""


def wants_frames(teacher: Teacher) -> bool:
    """A teacher that has a method of this name can do without them for its next questions."""
    return bool(getattr(teacher, "wants_frames", lambda: True)())


class BuiltStudent(NamedTuple):
    """A student that is ready for a batch, and a way to read what it has learned."""

    role: Student
    keep: Callable[[], Arrays] = dict


class BuiltTeacher(NamedTuple):
    role: Teacher
    join: Join
    keep: Callable[[], Arrays] = dict


StudentFactory = Callable[[Begin], BuiltStudent]
TeacherFactory = Callable[[Begin], BuiltTeacher]


def teacher_name(own: int) -> str:
    return f"teacher-{own + 1}" if own else "teacher"


def agent_names(teachers: int) -> list[str]:
    return ["student", *map(teacher_name, range(teachers))]
