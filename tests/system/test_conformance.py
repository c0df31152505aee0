"""`tutelage check`: our roles pass it, and each check has a peer that fails it."""

import numpy as np
import pytest
from peers import EXAMPLES, flawed
from support import tutelage

from tutelage.orchestrator import BadInput
from tutelage.orchestrator.conformance import (
    CHECKS,
    ScriptedStudent,
    assert_conforms,
    examine,
    scripted_environment,
)
from tutelage.protocol.transport import connection

BREAKERS = {
    "connects": "absent",
    "version": "version",
    "role": "role",
    "join-lists": "join",
    "well-formed": "extra-field",
    "size": "large",
    "in-turn": "duplicate",
    "row-count": "short",
    "deadline": "late",
    "action-range": "out-of-range",
    "budget": "overspends",
    "open-only": "intrudes",
    "pairs-allowed": "pairs",
    "pairs-differ": "twins",
    "asks-allowed": "asks",
    "follows-advice": "disobeys",
    "stays": "dies",
    "repeats": "unseeded",
    "lanes-apart": "mixes-lanes",
    "evaluation": "learns-in-evaluation",
    "exits": "lingers",
    "mask": "ignores-mask",
}
CASES = [
    (role, check.name)
    for check in CHECKS
    for role in ("teacher", "student")
    if check.only in (None, role)
]


@pytest.mark.parametrize(("role", "name"), CASES)
def test_each_check_has_a_peer_that_fails_it(role, name, monkeypatch):
    settings = ["task=gym:Taxi-v4", "task.mask=true"] * (name == "mask") + ["task.step_cap=10"]
    if name == "connects":
        monkeypatch.setattr(connection, "START_GRACE", 0.5)
    settings += ["deadline=1"] * (name in ("connects", "deadline"))
    settings += ["deadline=3"] * (name == "exits")
    settings += ["teacher.feedback=pair"] * (name == "pairs-differ")
    verdicts = examine(role, flawed(role, BREAKERS[name]), settings)
    (failed,) = [verdict for verdict in verdicts if verdict.outcome == "FAILED"]
    assert failed.check.name == name
    assert f"arrived:  the {role} " in str(failed)


@pytest.mark.parametrize("role", ["teacher", "student"])
def test_our_own_roles_pass_and_so_does_the_peer_without_its_flaws(role):
    assert_conforms(role, ["python", "-m", "tutelage.agents", role])
    assert_conforms(role, flawed(role, "none"), ["task.step_cap=10"])


@pytest.mark.parametrize(
    "settings",
    [
        ["student.kind=q-learning"],
        ["student.kind=critic-critic"],
        ["teacher.kind=none"],
        ["teacher.kind=early", "teacher.noise=0.3", "teacher.feedback=pair"],
        ["teacher.kind=random", "teacher.probability=0.2"],
        ["teacher.kind=importance", "teacher.threshold=1"],
    ],
    ids=lambda settings: settings[0],
)
def test_other_built_in_kinds_pass(settings):
    assert_conforms(settings[0].partition(".")[0], settings=settings)


def test_the_command_says_what_was_expected_and_what_arrived(tmp_path):
    ended = tutelage("check", "teacher", "--", *flawed("teacher", "out-of-range"), cwd=tmp_path)
    assert ended.returncode == 1
    assert "passed   version " in ended.stdout
    assert "FAILED   action-range    an action must be one of the task's" in ended.stdout
    assert "expected: a whole number from 0 to world.actions - 1" in ended.stdout
    assert "(sent 7 in session 5, episode 0, step 0)" in ended.stdout
    assert "last words of out-of-range" in ended.stdout
    assert ended.stderr == "tutelage: the teacher failed the check 'action-range'\n"


def test_pytest_is_told_the_failed_check():
    with pytest.raises(AssertionError, match="FAILED   version"):
        assert_conforms("student", flawed("student", "version"))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["referee"], "choose from teacher, student"),
        (["teacher", "python teacher.py"], "a list of words"),
        (["teacher", [], ["teacher.kind=importance"]], "give teacher.threshold a value"),
        (["teacher", [], ["teacher.kind=sarsa"]], "nothing is trained"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(arguments, named):
    with pytest.raises(BadInput, match=named):
        examine(*arguments)


def test_a_script_drives_a_teacher():
    command, settings = ["python", "teacher.py"], ["teacher.options.threshold=1"]
    with scripted_environment("teacher", command, settings, EXAMPLES) as environment:
        environment.expert["weights"][:] = [0.0, 0.0, 1.5]
        assert environment.consult(announced=0) == 2
        assert environment.consult(announced=2) is None
        assert environment.consult(announced=0, remaining=10) is None
        ledger = environment.lesson(ScriptedStudent(lambda *_: 1), {0: 10}).ledger
    assert np.array_equal(ledger["remaining"], [9, 8, 7, 6, 5])


def test_a_script_drives_a_student():
    with scripted_environment("student", settings=["student.epsilon=0"]) as environment:
        announced = environment.observe(state=[-0.5, 0.0])
        assert environment.advise(None) == announced
        announced = environment.observe(step=1, reward=-1.0, state=[-0.4, 0.01])
        assert environment.advise((announced + 1) % 3) == (announced + 1) % 3
