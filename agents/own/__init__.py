"""Write your own teacher or student in Python, with no socket code. See docs/own-agents.md."""

from .session import Session
from .student import Seen, Transition, run_student
from .teacher import SILENT, Question, Questions, run_teacher

__all__ = [
    "SILENT",
    "Question",
    "Questions",
    "Seen",
    "Session",
    "Transition",
    "run_student",
    "run_teacher",
]
