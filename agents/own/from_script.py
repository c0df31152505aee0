"""Runs a teacher or a student that a script defined. Each session gets a copy of its own."""

from collections.abc import Sequence
from typing import Any

from ...protocol.support.script_objects import resolve
from ...protocol.support.seeds import same_draws_everywhere
from .student import run_student
from .teacher import run_teacher


def run_scripts_agent(role: str, reference: str, switches: Sequence[str]) -> None:
    """`switches` are the arguments of `run_teacher` or `run_student` that are true."""
    options: dict[str, Any] = dict.fromkeys(switches, True)
    with same_draws_everywhere():
        resolve(reference)  # what it imports may draw from a global generator, and no session has

    class Teacher:
        def __init__(self, session: Any) -> None:
            own = resolve(reference)
            self.advise = own(session).advise if isinstance(own, type) else own

    if role == "teacher":
        run_teacher(Teacher, **options)
    else:
        run_student(lambda session: resolve(reference)(session), **options)
