"""Users' programs in real runs: the examples, the Python helper, and what a teacher cannot do."""

import shutil
import sys
import textwrap

import msgpack
import numpy as np
import polars as pl
import pytest
from peers import EXAMPLES, assert_same_play, external, flawed, run_tiny
from support import WORLD, row_of, tutelage

from tutelage.orchestrator import BadInput, Experiment, Fault, load
from tutelage.orchestrator.conformance import (
    ScriptedTeacher,
    assert_conforms,
    scripted_environment,
)
from tutelage.orchestrator.replay.reading import find_records, read_record
from tutelage.protocol import rows

CORRECTING = {"kind": "mistake-correcting", "name": "built in", "threshold": 0.5}
REAL = {"task": {"kind": "mountain-car", "step_cap": 200}, "episodes": 3, "budget": [20, 400]}


def program(folder, source):
    header = "import numpy as np\nfrom tutelage.agents.own import *\n"
    (folder / "own.py").write_text(header + textwrap.dedent(source))
    return ["python", str(folder / "own.py")]


def messages_to(receiver, folder):
    entries = [entry for record in find_records(folder) for entry in read_record(record)]
    return [msgpack.unpackb(entry.data) for entry in entries if entry.receiver == receiver]


def test_python_teachers_with_the_built_in_rule_give_its_ledger(tmp_path):
    one_lane = program(
        tmp_path,
        """
        def advise(q):
            return q.best if q.announced != q.best and np.ptp(q.values) > 0.5 else None
        run_teacher(advise, announcements=True, max_lanes=1)
        """,
    )
    batched = ["python", EXAMPLES / "batched_teacher.py"]
    other = {"expert": {"kind": "optimal", "segments": 30}}
    teachers = [
        CORRECTING,
        CORRECTING | other | {"name": "other expert"},
        external(one_lane, name="one lane"),
        external(batched, name="batched", options={"threshold": 0.5}),
        external(batched, name="batched, other expert", options={"threshold": 0.5}, **other),
    ]
    results = run_tiny(tmp_path, REAL | {"teacher": teachers})
    assert_same_play(results, results, "built in", "one lane")
    assert_same_play(results, results, "built in", "batched")
    assert_same_play(results, results, "other expert", "batched, other expert")


def test_a_class_is_not_split_for_a_program_of_one_lane(tmp_path):
    teacher = external(flawed("teacher", "none", from_session=0), class_size=2)
    with pytest.raises(BadInput, match="the teacher says max_lanes = 1, but a class of 2"):
        run_tiny(tmp_path, {"teacher": teacher})


def test_noise_is_refused_for_a_program():
    with pytest.raises(BadInput, match="noise is for built-in teachers"):
        Experiment(teacher=external(["x"], noise=0.1))


def test_a_teacher_hears_announcements_only_if_it_signed_up(tmp_path):
    heard = {}
    for habit in ("none", "listens"):
        teacher = external(flawed("teacher", habit))
        run_tiny(tmp_path / habit, {"teacher": teacher}, record=tmp_path / habit / "record")
        sent = messages_to("teacher", tmp_path / habit / "record")
        assert {message["type"] for message in sent} == {"begin", "consult", "end", "stop"}
        data = b"".join(message.get("rows", b"") for message in sent)
        asked = np.frombuffer(data, rows.question(WORLD))
        heard[habit] = set(asked["announced"][asked["open"] == 1].tolist())
    assert heard["none"] == {-1}
    assert heard["listens"] == {0, 1, 2}


@pytest.mark.parametrize(
    ("flaw", "named"),
    [
        ("extra-field", "unknown field `hint`"),
        ("long", "one row for each row"),
        ("pairs", "only if the experiment allows it"),
        ("gives-up", "gave up: secret"),
    ],
)
def test_nothing_but_an_action_gets_from_teacher_to_student(flaw, named, tmp_path):
    teacher = external(flawed("teacher", flaw, from_session=1))
    with pytest.raises(Fault, match=named):
        run_tiny(tmp_path, {"teacher": teacher}, record=tmp_path / "record")
    sent = messages_to("student", tmp_path / "record")
    advice = [message for message in sent if message["type"] == "advise"]
    assert len(advice) > 20
    for message in advice:
        assert message.keys() == {"type", "seq", "rows"}
        assert np.frombuffer(message["rows"], rows.ADVICE)["worse"].tolist() == [-1]
    assert [m["type"] for m in sent if m["type"] != "error"][-2:] == ["begin", "observe"]
    assert not any(word in repr(sent) for word in ("hint", "secret"))


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("run_teacher(lambda q: float('nan'))", r"from 0 to 2, got nan\)"),
        ("run_teacher(lambda q: True)", "got True"),
        ("run_teacher(lambda q: q.announced)", "announcements=True"),
        ("run_teacher(lambda q: q.reward * np.nan, batched=True)", "nan"),
        ("run_teacher(lambda q: [1, 1], batched=True)", "1 questions need as many"),
        ("run_teacher(lambda q: 1 / 0)", "(?s)died with status 1.*ZeroDivisionError"),
    ],
)
def test_the_helper_names_a_mistake(source, named, tmp_path):
    started = scripted_environment("teacher", program(tmp_path, source))
    with pytest.raises(Fault, match=named), started as environment:
        environment.consult()


def test_a_teacher_class_keeps_its_session_watches_and_compares(tmp_path):
    source = """
        class Counting:
            def __init__(self, session):
                self.ends = session.options["start"]
            def advise(self, question):
                self.ends += question.terminated
                return self.ends % 3, (self.ends + 1) % 3
        run_teacher(Counting, watches=True)
    """
    settings = ["teacher.options.start=1", "teacher.feedback=pair"]
    with scripted_environment("teacher", program(tmp_path, source), settings) as environment:
        assert environment.begin().join.watches
        assert environment.consult() == 1
        assert environment.consult(open=0, terminated=1) is None
        assert environment.consult() == 2
        environment.begin()
        assert environment.consult() == 1


def test_a_student_learns_from_the_step_that_it_was_made_to_take_and_may_ask(tmp_path):
    source = """
        class Echo:
            def __init__(self, session):
                self.last = 0
            def choose(self, seen):
                assert seen.successors.shape == (3, 2)
                return self.last
            def asks(self, seen):
                return seen.step == 2
            def learn(self, step):
                assert step.reward == -1 and (step.state != step.next_state).any()
                assert step.advised in (None, step.action)
                self.last = 0 if step.truncated else step.action
        run_student(Echo)
    """
    settings = ["student.may_ask=true", "student.look_ahead=true", "task.step_cap=5"]
    teacher = ScriptedTeacher(lambda *_: 2)
    with scripted_environment("student", program(tmp_path, source), settings) as environment:
        ledger = environment.lesson(teacher, {0: 2}).ledger
    assert ledger["step"].tolist() == [2, 2]
    assert [action for *_, action in teacher.steps[0]] == [0, 0, 2, 2, 2] * 2 + [0] * 5


def test_started_by_hand_a_program_says_how_to_start_it():
    with pytest.raises(Fault, match="TUTELAGE_ENDPOINT is not set"):
        command = ["env", "-u", "TUTELAGE_ENDPOINT", sys.executable, str(EXAMPLES / "teacher.py")]
        with scripted_environment("teacher", command) as environment:
            environment.consult()


def run_example(name, folder, *options):
    ended = tutelage("run", name, "--out", folder / "out", *options, cwd=EXAMPLES)
    assert ended.returncode == 0, ended.stderr
    return load(folder / "out")


def test_the_python_teacher_conforms_and_helps(tmp_path):
    assert_conforms("teacher", ["python", "teacher.py"], cwd=EXAMPLES)
    assert_conforms("teacher", ["python", "batched_teacher.py"], cwd=EXAMPLES)
    assert row_of(run_example("own-teacher.toml", tmp_path), "choosy")["steps_vs_none_high"] < 0


def test_the_neural_student_conforms_and_learns(tmp_path):
    assert_conforms("student", ["python", "neural_student.py"], cwd=EXAMPLES)
    episodes = run_example("own-student.toml", tmp_path, "--set", "sessions=2").episodes
    first, last = (episodes.filter(own) for own in (pl.col("episode") < 2, pl.col("episode") >= 30))
    assert first.filter(teacher="none")["steps"].mean() > 450
    assert last.filter(teacher="early")["steps"].mean() < 250  # long after the last advice
    assert last["advice"].sum() == 0


def test_the_node_teacher_conforms_and_gives_the_built_in_ledger(tmp_path):
    assert shutil.which("node") and (EXAMPLES / "node_modules").exists(), (
        "this needs Node.js, and `npm install` in examples/"
    )
    assert_conforms("teacher", ["node", "teacher.js"], cwd=EXAMPLES)
    results = run_example("node-teacher.toml", tmp_path)
    assert_same_play(results, results, "mistake-correcting", "node")

    # A learned expert has several tilings, and with so few tiles they are hashed.
    learned = {"kind": "learned", "learners": 1, "episodes": 30, "student": {"most_tiles": 500}}
    node = external(["node", EXAMPLES / "teacher.js"], name="node", options={"threshold": 0.5})
    results = run_tiny(
        tmp_path / "hashed", REAL | {"expert": learned, "teacher": [CORRECTING, node]}
    )
    assert_same_play(results, results, "built in", "node")


def test_a_student_that_draws_chance_to_ask_does_not_depend_on_other_lanes(tmp_path):
    source = """
        class Dice:
            def __init__(self, session): self.rng = session.rng
            def choose(self, seen): return int(self.rng.integers(2))
            def asks(self, seen): return self.rng.random() < 0.3
            def learn(self, transition): pass
        run_student(Dice)
        """
    student = external(program(tmp_path, source), may_ask=True)
    keys = {"task": "gym:CartPole-v1", "student": student, "budget": [2, 25], "episodes": 5}
    keys["expert"] = {"kind": "learned", "learners": 1, "episodes": 1}
    assert_same_play(run_tiny(tmp_path / "one", keys, lanes=1), run_tiny(tmp_path / "all", keys))
