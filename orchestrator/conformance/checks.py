"""The checks, one for each rule that an agent can break, and the trials that test them.

The connections and the referee of real runs enforce the rules. A check only gives a rule a name,
and says which trial must be over before the rule counts as kept.
"""

import itertools
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...protocol import rules
from ...protocol.errors import Fault, broke
from ...protocol.support.masks import allows
from ...protocol.support.seeds import derive_seed
from .scripted import ScriptedEnvironment, ScriptedStudent, ScriptedTeacher, scripted_environment

REPEATS = "the same seed must give the same answers"
FORGETS_EVALUATIONS = "an evaluation must change nothing that follows it"
EXITS = "a program must exit with status 0 when told to stop"

BUDGETS = {5: 10_000, 0: 4, 2: 0, 9: 10_000}  # by session: to spare, soon spent, and none

Answers = dict[int, list[tuple[int, int, int]]]  # by session: episode, step and action


def connects(environment: ScriptedEnvironment) -> None:
    environment.remote  # noqa: B018


def lesson(environment: ScriptedEnvironment) -> None:
    _answers(environment, BUDGETS)


def repetition(environment: ScriptedEnvironment) -> None:
    _compare(environment, REPEATS, _answers(environment, BUDGETS), _answers(environment, BUDGETS))


def lanes_independent(environment: ScriptedEnvironment) -> None:
    alone = _answers(environment, BUDGETS, lanes=1)
    _compare(environment, rules.STANDS_ALONE, alone, _answers(environment, BUDGETS))


def evaluation(environment: ScriptedEnvironment) -> None:
    keys = environment.experiment.keys  # in steps, evaluations interrupt episodes
    evaluated = _answers(
        environment, BUDGETS, evaluate_every=max(keys.length // 3, 1) if keys.in_steps else 1
    )
    _compare(environment, FORGETS_EVALUATIONS, _answers(environment, BUDGETS), evaluated)


def exits(environment: ScriptedEnvironment) -> None:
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
        action = swing if session % 5 == 0 and draw % 16 else draw // 16 % actions
        return action if allows(row.mask, action) else int(row.mask.argmax())

    def now_and_then(session: int, row: Any) -> int | None:
        period = 2 if session % 5 else 16
        return script(session, row) if (row.step + row.episode) % period else None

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


Trial = Callable[[ScriptedEnvironment], None]


class Check(NamedTuple):
    name: str
    trial: Trial
    rule: str
    expected: str
    only: str | None = None  # the one role that it is for


# fmt: off
CHECKS = [
    Check("connects", connects, rules.CONNECTS, "a connection from a DEALER socket"),
    Check("version", connects, rules.SAME_VERSION, "hello with version 1 or 2"),
    Check("role", connects, rules.OWN_ROLE, "hello with the role under test"),
    Check("join-lists", lesson, rules.ONE_FLAG_EACH, "one boolean, or one for each lane"),
    Check("well-formed", lesson, rules.WELL_FORMED, "a msgpack map with the listed fields only"),
    Check("size", lesson, rules.SMALL_ENOUGH, "a reply of at most 1 MiB"),
    Check("in-turn", lesson, rules.IN_TURN, "one reply to each request, with its seq"),
    Check("row-count", lesson, rules.ONE_ROW_EACH, "as many rows as were sent"),
    Check("deadline", lesson, rules.IN_TIME, "a reply, or busy, in time"),
    Check("action-range", lesson, rules.KNOWN_ACTION,
          "a whole number from 0 to world.actions - 1"),
    Check("mask", lesson, rules.ALLOWED_ACTION, "an action whose flag in mask is 1"),
    Check("budget", lesson, rules.WITHIN_BUDGET,
          "action -1 where remaining is 0", "teacher"),
    Check("open-only", lesson, rules.ONLY_IF_OPEN,
          "action -1 where open is 0", "teacher"),
    Check("pairs-allowed", lesson, rules.PAIRS_IF_ALLOWED,
          "worse = -1, unless the lane has may_compare", "teacher"),
    Check("pairs-differ", lesson, rules.PAIRS_DIFFER,
          "worse different from action", "teacher"),
    Check("asks-allowed", lesson, rules.ASKS_IF_ALLOWED,
          "asks = 0, unless the lane has may_ask", "student"),
    Check("follows-advice", lesson, rules.FOLLOWS_ADVICE,
          "the step that advice binds it to", "student"),
    Check("stays", lesson, rules.STAYS, "no exit, no error message and no closed socket"),
    Check("repeats", repetition, REPEATS, "chance drawn from the lane's seed alone"),
    Check("lanes-apart", lanes_independent, rules.STANDS_ALONE,
          "the same answers alone as in a batch"),
    Check("evaluation", evaluation, FORGETS_EVALUATIONS,
          "no learning, and no draw from the session's stream, where evaluating is 1", "student"),
    Check("exits", exits, EXITS, "an exit within the deadline"),
]
# fmt: on


class Verdict(NamedTuple):
    check: Check
    outcome: Literal["passed", "FAILED", "not run"]
    arrived: str = ""

    def __str__(self) -> str:
        line = f"{self.outcome:8} {self.check.name:15} {self.check.rule}"
        if self.outcome != "FAILED":
            return line
        detail = f"expected: {self.check.expected}\narrived:  {self.arrived}"
        return f"{line}\n{textwrap.indent(detail, ' ' * 9)}"


def examine(
    role: str, command: Sequence[str] = (), settings: Sequence[str] = (), cwd: str | Path = "."
) -> list[Verdict]:
    """A verdict for each of the role's checks. The first failure ends the examination."""
    checks = [check for check in CHECKS if check.only in (None, role)]
    over: list[Trial] = []
    failed, arrived = None, ""
    try:
        with scripted_environment(role, command, settings, cwd) as environment:
            for trial in dict.fromkeys(check.trial for check in checks):
                trial(environment)
                over.append(trial)
    except Fault as fault:
        by_rule = {check.rule: check for check in checks}
        failed, arrived = by_rule.get(fault.rule or "", by_rule[rules.STAYS]), str(fault)
    return [
        Verdict(check, "FAILED", arrived)
        if check is failed
        else Verdict(check, "passed" if check.trial in over else "not run")
        for check in checks
    ]


def assert_conforms(
    role: str, command: Sequence[str] = (), settings: Sequence[str] = (), cwd: str | Path = "."
) -> None:
    """For pytest: fail with the verdict of the check that the program fails."""
    __tracebackhide__ = True
    for verdict in examine(role, command, settings, cwd):
        if verdict.outcome == "FAILED":
            raise AssertionError(str(verdict))
