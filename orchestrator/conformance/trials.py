"""What a program is put through, in order. Each trial raises a Fault that quotes the rule."""

import itertools
from typing import Any

from ...protocol.chance import derive_seed
from ...protocol.errors import broke
from .peers import ScriptedStudent, ScriptedTeacher
from .scripted import ScriptedEnvironment

REPEATS = "the same seed must give the same answers"
STANDS_ALONE = "a session's answers must not depend on the other lanes"
FORGETS_EVALUATIONS = "an evaluation must change nothing that follows it"
EXITS = "a program must exit with status 0 when told to stop"

BUDGETS = {5: 10_000, 0: 4, 2: 0, 9: 10_000}  # by session: to spare, soon spent, and none

Answers = dict[int, list[tuple[int, int, int]]]  # by session: episode, step and action


def greeting(environment: ScriptedEnvironment) -> None:
    environment.remote  # noqa: B018


def lesson(environment: ScriptedEnvironment) -> None:
    _answers(environment, BUDGETS)


def repetition(environment: ScriptedEnvironment) -> None:
    _compare(environment, REPEATS, _answers(environment, BUDGETS), _answers(environment, BUDGETS))


def solitude(environment: ScriptedEnvironment) -> None:
    alone = _answers(environment, BUDGETS, lanes=1)
    _compare(environment, STANDS_ALONE, alone, _answers(environment, BUDGETS))


def evaluation(environment: ScriptedEnvironment) -> None:
    evaluated = _answers(environment, BUDGETS, evaluate_every=1)
    _compare(environment, FORGETS_EVALUATIONS, _answers(environment, BUDGETS), evaluated)


def parting(environment: ScriptedEnvironment) -> None:
    status = environment.program.stop(environment.experiment.keys.deadline)
    if status != 0:
        raise broke(environment.role, EXITS, "it stayed" if status is None else f"status {status}")


def _answers(
    environment: ScriptedEnvironment,
    budgets: dict[int, int],
    lanes: int | None = None,
    evaluate_every: int = 0,
) -> Answers:
    """A student's steps, or a teacher's advice."""
    actions = environment.world.actions

    def script(session: int, row: Any) -> int:
        # Some sessions swing the car up and some dither, so that lanes end at different ticks.
        draw = derive_seed(session, int(row.episode), int(row.step))
        swing = actions - 1 if row.state[-1] >= 0 else 0
        return swing if session % 5 == 0 and draw % 16 else draw // 16 % actions

    def now_and_then(session: int, row: Any) -> int | None:
        return (
            script(session, row) if (row.step + row.episode) % (2 if session % 5 else 16) else None
        )

    answers: Answers = {}
    waiting = iter(budgets.items())
    while part := dict(itertools.islice(waiting, lanes or environment.remote.max_lanes)):
        if environment.role == "student":
            teacher = ScriptedTeacher(now_and_then)
            environment.lesson(teacher, part, evaluate_every)
            answers |= teacher.steps
        else:
            ledger = environment.lesson(ScriptedStudent(script), part).ledger
            for lane, session in enumerate(part):
                own = ledger[ledger["lane"] == lane]
                answers[session] = own[["episode", "step", "advised"]].tolist()
    return answers


def _compare(environment: ScriptedEnvironment, rule: str, first: Answers, second: Answers) -> None:
    def told(answer: tuple[int, int, int] | None) -> str:
        return "action {2} at episode {0}, step {1}".format(*answer) if answer else "nothing more"

    for session in first:
        for one, other in itertools.zip_longest(first[session], second[session]):
            if one != other:
                detail = f"session {session} gave {told(one)}, and then {told(other)}"
                raise broke(environment.role, rule, detail)
