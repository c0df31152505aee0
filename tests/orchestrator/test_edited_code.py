"""Stored sessions are never passed off as those of code that has changed since."""

import pytest
from peers import TINY, external, run_tiny

from tutelage.orchestrator import BadInput, Experiment, Fault
from tutelage.orchestrator.experiment.fingerprints import condition_fingerprints, program_digests
from tutelage.orchestrator.running import default_folder
from tutelage.orchestrator.storage.folder import claim, manifest_for

TEACHER = """
from pathlib import Path
from tutelage.agents.own import run_teacher

print("my teacher speaks")
action = int(Path("action.txt").read_text())
run_teacher(lambda question: action)
"""
MINE = {"teacher": ["early", external(["python", "mine.py"])]}


@pytest.mark.parametrize(
    "command",
    [
        ["python", "mine.py"],
        ["python", "-W", "ignore", "./mine.py", "--log", "log.txt"],
        ["uv", "run", "mine.py"],
        ["python", "-m", "mine"],
    ],
    ids=" ".join,
)
def test_a_script_counts_with_all_that_it_imports(command, tmp_path):
    (tmp_path / "parts").mkdir()
    files = {
        "mine.py": "import numpy\ndef later():\n    from parts import rule",
        "parts/rule.py": "from .limits import MOST\nimport mine",
        "parts/limits.py": "MOST = (",
        "analysis.py": "import mine",
        "log.txt": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    experiment = Experiment(tmp_path, teacher=external(command))
    assert set(program_digests(experiment)) == set(list(files)[:3])
    before = default_folder(experiment, "e")
    (tmp_path / "parts/limits.py").write_text("MOST = 2")
    assert default_folder(experiment, "e") != before


def test_a_program_can_be_mended_until_it_has_played_and_its_data_counts_too(tmp_path):
    (tmp_path / "action.txt").write_text("2")
    (tmp_path / "mine.py").write_text(TEACHER.replace("action)", "1 / 0)"))
    with pytest.raises(Fault, match=r"(?s)my teacher speaks.*ZeroDivisionError"):
        run_tiny(tmp_path, MINE)
    assert list(tmp_path.glob("out/pieces/*"))

    (tmp_path / "mine.py").write_text(TEACHER)
    assert set(run_tiny(tmp_path, MINE).ledger.filter(teacher="external")["advised"]) == {2}
    assert (tmp_path / "out/logs/teacher.log").read_text().count("my teacher speaks") == 2

    (tmp_path / "action.txt").write_text("0")
    with pytest.raises(BadInput, match="a session of sarsa with external at budget 25 no longer"):
        run_tiny(tmp_path, MINE)

    (tmp_path / "action.txt").write_text("2")
    (tmp_path / "mine.py").write_text(f"{TEACHER}# a remark")
    with pytest.raises(BadInput, match=r"mine\.py has changed.*--keep-stored"):
        run_tiny(tmp_path, MINE | {"sessions": 5})
    assert run_tiny(tmp_path, MINE | {"sessions": 5}, keep_stored=True).sessions.height == 10


def test_a_program_that_does_not_repeat_can_still_be_resumed(tmp_path, capsys):
    (tmp_path / "action.txt").write_text("0")
    (tmp_path / "mine.py").write_text(
        "import random" + TEACHER.replace("action)", "random.randrange(3))")
    )
    run_tiny(tmp_path, MINE)
    assert run_tiny(tmp_path, MINE | {"sessions": 5}).sessions.height == 10
    assert "external at budget 25 does not repeat from its seed" in capsys.readouterr().err


def piloted(home, action, teacher="early"):
    home.mkdir(exist_ok=True)
    if action is not None:
        (home / "pilot.py").write_text(f"def act(state): return {action}")
    keys = {"expert": {"kind": "function", "function": "pilot:act"}, "teacher": teacher}
    return run_tiny(home, keys | {"tuning_sessions": 1}, transport="direct")


def test_each_experiment_gets_its_own_module_as_it_is_now(tmp_path):
    assert set(piloted(tmp_path / "a", 0).ledger["advised"]) == {0}
    assert set(piloted(tmp_path / "b", 2).ledger["advised"]) == {2}
    assert set(piloted(tmp_path / "a", None).ledger["advised"]) == {0}
    with pytest.raises(BadInput, match=r"pilot\.py has changed"):
        piloted(tmp_path / "a", "+1")
    (tmp_path / "a/out").rename(tmp_path / "a/earlier")
    assert set(piloted(tmp_path / "a", None).ledger["advised"]) == {1}


def test_what_was_tuned_for_a_function_moves_with_its_folder(tmp_path):
    before = piloted(tmp_path / "here", 2, "importance")
    tuned = (before.folder / "tuned.json").read_bytes()
    after = piloted((tmp_path / "here").rename(tmp_path / "there"), None, "importance")
    assert (after.folder / "tuned.json").read_bytes() == tuned
    assert after.episodes.height == TINY["sessions"] * TINY["episodes"]


def test_a_new_expert_can_be_mended_beside_finished_conditions(tmp_path):
    own = {"kind": "early", "name": "own", "expert": {"kind": "function", "function": "pilot:act"}}
    run_tiny(tmp_path, transport="direct")
    (tmp_path / "pilot.py").write_text("def act(state): return 1 / 0")
    with pytest.raises(Fault, match="ZeroDivisionError"):
        run_tiny(tmp_path, {"teacher": ["early", own]}, transport="direct")
    (tmp_path / "pilot.py").write_text("def act(state): return 1")
    ledger = run_tiny(tmp_path, {"teacher": ["early", own]}, transport="direct").ledger
    assert set(ledger.filter(teacher="own")["advised"]) == {1}


def test_a_program_that_was_left_out_for_a_while_is_remembered(tmp_path):
    (tmp_path / "mine.py").write_text("")
    with claim(tmp_path / "out", Experiment(tmp_path, **MINE)):
        (tmp_path / "out/experts").mkdir()
    assert "mine.py" in manifest_for(tmp_path / "out", Experiment(tmp_path)).programs


def test_a_model_after_dash_m_is_no_module(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/net.bin").write_text("")
    experiment = Experiment(tmp_path, teacher=external(["agent", "-m", "models/net.bin"]))
    assert list(program_digests(experiment)) == ["models/net.bin"]


def test_a_teacher_differs_with_the_student_that_it_trains_on():
    def first_condition(alpha):
        students = [{"kind": "sarsa"}, {"kind": "sarsa", "name": "other", "alpha": alpha}]
        experiment = Experiment(
            student=students, teacher={"kind": "search", "trained_with": "other"}
        )
        return condition_fingerprints(experiment)[0]

    assert first_condition(0.1) == first_condition(0.1) != first_condition(0.2)
