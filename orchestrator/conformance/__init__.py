"""Tests a teacher's or a student's program against the protocol. See docs/own-agents.md."""

from .checks import CHECKS, Verdict, assert_conforms, examine
from .scripted import (
    Lesson,
    ScriptedEnvironment,
    ScriptedStudent,
    ScriptedTeacher,
    scripted_environment,
)

__all__ = [
    "CHECKS",
    "Lesson",
    "ScriptedEnvironment",
    "ScriptedStudent",
    "ScriptedTeacher",
    "Verdict",
    "assert_conforms",
    "examine",
    "scripted_environment",
]
