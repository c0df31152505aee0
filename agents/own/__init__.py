"""Write your own teacher or student in Python, with no socket code. See docs/own-agents.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .session import Session
from .student import Seen, Transition, run_student
from .teacher import SILENT, Question, Questions, run_teacher

if TYPE_CHECKING:
    from .learner import LearnerEnv, SessionOver, run_learner

__all__ = [
    "SILENT",
    "LearnerEnv",
    "Question",
    "Questions",
    "Seen",
    "Session",
    "SessionOver",
    "Transition",
    "run_learner",
    "run_student",
    "run_teacher",
]


def __getattr__(name: str) -> Any:
    """Only a learner needs Gymnasium, which is slow to import."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".learner", __name__), name)
