"""The checks: one for each rule that an agent can break.

The rules are enforced by the links and the referee of real runs. A check only gives one a name, and
says which trial must be over before it counts as kept.
"""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ...protocol import rules
from ...protocol.errors import Fault
from . import trials
from .scripted import ScriptedEnvironment, scripted_environment
from .trials import evaluation, greeting, lesson, parting, repetition, solitude

Trial = Callable[[ScriptedEnvironment], None]


class Check(NamedTuple):
    name: str
    trial: Trial
    rule: str
    expected: str
    only: str | None = None  # the one role that it is for
    sign: str | None = None  # the words in a fault that mean this check, if not the rule itself


# fmt: off
CHECKS = [
    Check("connects", greeting, "a program must connect to TUTELAGE_ENDPOINT",
          "a connection from a DEALER socket", sign="never connected"),
    Check("version", greeting, rules.SAME_VERSION, "hello with version 1"),
    Check("role", greeting, rules.OWN_ROLE, "hello with the role under test"),
    Check("join-lists", lesson, rules.ONE_FLAG_EACH, "one boolean, or one for each lane"),
    Check("well-formed", lesson, rules.WELL_FORMED, "a msgpack map with the listed fields only"),
    Check("size", lesson, rules.SMALL_ENOUGH, "a reply of at most 1 MiB"),
    Check("in-turn", lesson, rules.IN_TURN, "one reply to each request, with its seq"),
    Check("row-count", lesson, rules.ONE_ROW_EACH, "as many rows as were sent"),
    Check("deadline", lesson, "a reply must come within the deadline",
          "a reply, or busy, in time", sign="missed its deadline"),
    Check("action-range", lesson, rules.KNOWN_ACTION,
          "a whole number from 0 to world.actions - 1"),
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
    Check("stays", lesson, "a program must keep running until it is told to stop",
          "no exit, no error message and no closed socket", sign=""),
    Check("repeats", repetition, trials.REPEATS, "chance drawn from the lane's seed alone"),
    Check("lanes-apart", solitude, trials.STANDS_ALONE, "the same answers alone as in a batch"),
    Check("evaluation", evaluation, trials.FORGETS_EVALUATIONS,
          "no learning, and no draw from the session's stream, where evaluating is 1", "student"),
    Check("exits", parting, trials.EXITS, "an exit within the deadline"),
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
        failed = _blamed(checks, str(fault).partition("\n")[0])
        arrived = str(fault).replace(f"broke a rule: {failed.rule}", "did otherwise", 1)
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


def _blamed(checks: list[Check], fault: str) -> Check:
    """The first check whose sign is in the fault. The empty sign is the last resort."""
    signs = [(check.rule if check.sign is None else check.sign, check) for check in checks]
    return next(check for sign, check in sorted(signs, key=lambda s: not s[0]) if sign in fault)
