"""Runs a teacher or a student that a script defined. Each session gets a copy of its own."""

import inspect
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
        agent = resolve(reference)  # its imports may draw from a global generator; no session has

    class Teacher:
        def __init__(self, session: Any) -> None:
            own = resolve(reference)
            made = own(session) if isinstance(own, type) else own
            self.advise = made.advise if isinstance(own, type) else made
            if hasattr(made, "finish"):
                self.finish = made.finish

    if role == "teacher":
        run_teacher(Teacher, **options)
    elif _required_parameters(agent) == 2:
        from .learner import run_learner

        run_learner(lambda env, session: resolve(reference)(env, session))
    else:
        run_student(lambda session: resolve(reference)(session), **options)


def _required_parameters(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
