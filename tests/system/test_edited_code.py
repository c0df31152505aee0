"""Stored sessions are never passed off as those of code that has changed since."""

import importlib
import json
import re
import shutil
import sys

import pytest
from peers import EXAMPLES, TINY, external, flawed, run_tiny
from worlds import experiment_on, play_on

from tutelage.orchestrator import BadInput, Experiment, Fault, run
from tutelage.orchestrator.storage import session_files
from tutelage.orchestrator.storage.folder import RunFolder
from tutelage.orchestrator.storage.manifest import read_manifest

TEACHER = """
from pathlib import Path
from tutelage.agents.own import run_teacher

print("my teacher speaks")
action = int(Path("action.txt").read_text())
run_teacher(lambda question: action)
"""
MINE = {"teacher": ["early", external(["python", "mine.py"])]}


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
    with pytest.raises(BadInput, match=r"action\.txt has changed"):
        run_tiny(tmp_path, MINE)

    (tmp_path / "action.txt").write_text("2")
    (tmp_path / "mine.py").write_text(f"{TEACHER}# a remark")
    with pytest.raises(BadInput, match=r"mine\.py has changed.*--keep-stored"):
        run_tiny(tmp_path, MINE | {"sessions": 5})
    assert run_tiny(tmp_path, MINE | {"sessions": 5}, keep_stored=True).sessions.height == 10


def test_a_program_that_does_not_repeat_can_still_be_resumed(tmp_path, capsys):
    (tmp_path / "action.txt").write_text("0")
    (tmp_path / "mine.py").write_text(
        "import secrets" + TEACHER.replace("action)", "secrets.randbelow(3))")
    )
    run_tiny(tmp_path, MINE)
    folder = tmp_path / "out"
    RunFolder(folder, read_manifest(folder), tmp_path).update(releases=["an earlier one"])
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


def test_a_teacher_differs_with_the_student_that_it_trains_on():
    def first_condition(alpha):
        students = [{"kind": "sarsa"}, {"kind": "sarsa", "name": "other", "alpha": alpha}]
        experiment = Experiment(
            student=students, teacher={"kind": "search", "trained_with": "other"}
        )
        return experiment.fingerprints()[0]

    assert first_condition(0.1) == first_condition(0.1) != first_condition(0.2)


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-W", "ignore", "./mine.py", "--log", "log.txt"],
        ["sh", "-c", f"exec {sys.executable} mine.py"],
        ["python", "-m", "mine"],
    ],
    ids=["script", "shell", "module"],
)
def test_a_program_counts_with_all_that_it_reads_and_nothing_that_it_writes(
    command, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # as users run Python
    (tmp_path / "parts").mkdir()
    files = {
        "mine.py": f"open('log.txt', 'a').write('.')\nfrom parts import rule\n{TEACHER}",
        "parts/rule.py": "from .limits import MOST\nMODEL = 'model.onnx'",
        "parts/limits.py": "MOST = 1",
        "action.txt": "2",
        "model.onnx": "",
        "analysis.py": "import mine",
        "log.txt": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    results = run_tiny(tmp_path, {"teacher": external(command)})
    (code,) = results.record["code"].values()
    assert set(code["files"]) == set(list(files)[:5])


@pytest.mark.parametrize("elsewhere", [False, True], ids=["beside it", "elsewhere"])
def test_a_module_counts_when_only_its_cached_bytecode_is_read(elsewhere, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    cache = ["-X", "pycache_prefix=bytecode"] * elsewhere
    files = {"mine.py": f"import rule\n{TEACHER}", "rule.py": "MOST = 1", "action.txt": "2"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for _ in ("caches", "reads the cache"):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        results = run_tiny(tmp_path, {"teacher": external(["python", *cache, "mine.py"])})
        (code,) = results.record["code"].values()
        assert set(code["files"]) == set(files)
        assert list(tmp_path.rglob("rule.*.pyc"))


def test_an_edited_experiment_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = []
    for toll in "121":
        (tmp_path / "toll.txt").write_text(toll)
        results = run(experiment_on(tmp_path, "Tolled"), transport="direct", report=False)
        assert (
            results.episodes["reward"].to_list()
            == (-int(toll) * results.episodes["steps"]).to_list()
        )
        folders.append(results.folder)
    assert folders[0] == folders[2] != folders[1]


@pytest.mark.parametrize("transport", ["zmq", "direct"])
def test_changed_data_is_never_mixed_in_even_with_the_shards_gone(transport, tmp_path):
    (tmp_path / "toll.txt").write_text("1")
    tables = (
        play_on(tmp_path, "Tolled", transport=transport).folder / "episodes.parquet"
    ).read_bytes()
    assert (
        play_on(tmp_path, "Tolled", transport=transport).sessions.height == 3
    )  # its log has grown
    shutil.rmtree(tmp_path / "out/pieces")
    (tmp_path / "toll.txt").write_text("2")
    with pytest.raises(BadInput, match=r"toll\.txt has changed"):
        play_on(tmp_path, "Tolled", sessions=4)
    assert (tmp_path / "out/episodes.parquet").read_bytes() == tables


def test_a_new_file_in_a_folder_that_is_listed_counts(tmp_path):
    (tmp_path / "levels").mkdir()
    play_on(tmp_path, "Levels", transport="direct")
    (tmp_path / "levels/new").touch()
    with pytest.raises(BadInput, match="levels has changed"):
        play_on(tmp_path, "Levels", sessions=4)


def test_data_that_changes_in_the_middle_of_a_run_stops_it(tmp_path, monkeypatch):
    (tmp_path / "toll.txt").write_text("1")
    make_shard = session_files.make_shard

    def and_then_edit(*played):
        (tmp_path / "toll.txt").write_text("2")
        return make_shard(*played)

    with monkeypatch.context() as patch, pytest.raises(Fault, match=r"toll\.txt changed while"):
        patch.setattr(session_files, "make_shard", and_then_edit)
        play_on(tmp_path, "Tolled", lanes=1)
    (tmp_path / "toll.txt").write_text("1")
    episodes = play_on(tmp_path, "Tolled").episodes
    assert episodes["reward"].to_list() == (-episodes["steps"]).to_list()


def test_a_tuned_threshold_does_not_outlive_its_expert(tmp_path, monkeypatch):
    keys = {"teacher": "importance", "tuning_sessions": 1, "transport": "direct", "budget": 3}
    (tmp_path / "values.txt").write_text("0 1")
    with monkeypatch.context() as patch, pytest.raises(Fault):
        patch.setattr(session_files, "make_shard", lambda *_: None)  # so only preparation is stored
        play_on(tmp_path, "Ladder", "from_file", **keys)
    (tmp_path / "values.txt").write_text("0 -1000")
    resumed = play_on(tmp_path, "Ladder", "from_file", **keys)
    assert len(json.loads((tmp_path / "out/tuned.json").read_text())) == 2
    assert resumed.record["experts"][0]["reward"] == -50
    assert resumed.summary.equals(play_on(tmp_path, "Ladder", "from_file", "fresh", **keys).summary)


def test_a_program_that_is_not_python_is_checked_by_playing_a_session_again(tmp_path):
    (tmp_path / "flaw").write_text("none")
    unwatched = f"exec {sys.executable} -E {flawed('teacher', '')[1]} teacher $(cat flaw)"
    keys = {"teacher": external(["sh", "-c", unwatched])}
    run_tiny(tmp_path, keys)
    (tmp_path / "flaw").write_text("mixes-lanes")
    with pytest.raises(BadInput, match="no longer plays as it did"):
        run_tiny(tmp_path, keys | {"sessions": 5})


def test_run_json_holds_no_absolute_path(tmp_path):
    (home := tmp_path / "home").mkdir()
    (tmp_path / "toll.txt").write_text("1")
    teacher = external([sys.executable, EXAMPLES / "teacher.py"])
    kwargs = {"file": str(tmp_path / "toll.txt")}
    results = play_on(home, "Tolled", "climb", kwargs=kwargs, teacher=teacher)
    assert not re.findall(r'["= ]/\w.*', (results.folder / "run.json").read_text())


def test_a_module_of_the_same_name_that_the_script_has_imported_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "pilot.py").write_text("def act(state): return 0")
    monkeypatch.syspath_prepend(tmp_path)
    imported = importlib.import_module("pilot")
    assert set(piloted(tmp_path / "other", 2).ledger["advised"]) == {2}
    assert sys.modules.pop("pilot") is imported


def test_a_breakpoint_stops_only_under_the_direct_transport(tmp_path, monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    assert set(piloted(tmp_path, "breakpoint() or 2").ledger["advised"]) == {2}
    assert stops


def test_a_file_that_the_environment_made_counts_once_it_is_edited(tmp_path):
    play_on(tmp_path, "SavesItsToll")
    assert play_on(tmp_path, "SavesItsToll", sessions=4).sessions.height == 4
    (tmp_path / "toll.txt").write_text("10")
    with pytest.raises(BadInput, match=r"toll\.txt has changed"):
        play_on(tmp_path, "SavesItsToll", sessions=5)


def test_an_optional_file_that_turns_up_is_not_mixed_in(tmp_path):
    play_on(tmp_path, "MayHaveAToll")
    (tmp_path / "toll.txt").write_text("10")
    for _ in range(2):
        with pytest.raises(Fault, match=r"toll\.txt is read now, but was made after"):
            play_on(tmp_path, "MayHaveAToll", sessions=4)
    (tmp_path / "toll.txt").unlink()
    episodes = play_on(tmp_path, "MayHaveAToll", sessions=4).episodes
    assert episodes["reward"].to_list() == (-episodes["steps"]).to_list()
