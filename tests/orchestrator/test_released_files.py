"""What users stored with a release must open in every later one. Never remake these files."""

import shutil
import subprocess
import sys

import polars as pl
import pytest
from support import REPOSITORY

from tutelage.orchestrator import BadInput, Experiment, load, run
from tutelage.orchestrator.replay.replay import replay_records
from tutelage.orchestrator.report.page import write_report

STORED = REPOSITORY / "tests" / "stored" / "format-1"
RELEASE_2 = REPOSITORY / "tests" / "stored" / "0.2.0"
RELEASE_3 = REPOSITORY / "tests" / "stored" / "0.3.0"
RELEASE_4 = REPOSITORY / "tests" / "stored" / "0.4.0"


def test_a_stored_run_opens_whole(tmp_path):
    results = load(shutil.copytree(STORED, tmp_path / "run"))
    assert results.episodes.height == 3 * 2 * 4
    assert results.evaluations.height == 3 * 2 * 2
    assert results.ledger.height == results.episodes["advice"].sum() > 0
    stored = pl.read_csv(STORED / "summary.csv")
    assert results.summary["steps"].to_list() == pytest.approx(stored["steps"].to_list())
    write_report([results], tmp_path / "report.html")
    assert "What the trained teachers learned" in (tmp_path / "report.html").read_text()


@pytest.mark.xdist_group("training")
@pytest.mark.parametrize("kind", ["sarsa", "search"])
def test_a_stored_expert_and_teacher_advise_as_they_did(kind, tmp_path):
    (expert,), (teacher,) = STORED.glob("experts/*"), STORED.glob(f"teachers/{kind}-*")
    experiment = Experiment(
        sessions=2,
        episodes=4,
        budget=10,
        expert={"kind": "optimal", "load": expert},
        teacher={"kind": kind, "load": teacher},
    )
    ledger = run(experiment, tmp_path, transport="fused", report=False).ledger
    columns = "session", "episode", "step", "advised"
    stored = load(STORED).ledger.filter(teacher=kind)
    assert ledger.select(columns).rows() == stored.select(columns).rows() != []


@pytest.mark.xdist_group("training")
def test_a_stored_run_can_be_extended(tmp_path):
    stored = load(STORED)
    experiment = Experiment(**stored.record["experiment"] | {"sessions": 3})
    folder = shutil.copytree(STORED, tmp_path / "run")
    extended = run(experiment, folder, transport="fused", report=False)
    assert extended.episodes.filter(pl.col("session") < 2).equals(stored.episodes)
    assert extended.episodes.height == 3 * 3 * 4


def test_reading_results_imports_neither_numba_nor_zeromq():
    script = (
        "import sys; from tutelage.orchestrator import load\n"
        "results = load(sys.argv[1]); results.summary, results.figures()\n"
        "print(sorted({'numba', 'zmq', 'polars'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, STORED]) == b"['polars']\n"


def test_a_run_of_0_2_0_extends_from_its_unchanged_file(tmp_path):
    """It has no evaluations, a label cut to six digits, and a program that draws from its seed."""
    home = shutil.copytree(RELEASE_2 / "car", tmp_path / "car")
    stored = load(RELEASE_2 / "car/run")
    for sessions in (3, 4):
        experiment = Experiment.from_file(home / "experiment.toml", [f"sessions={sessions}"])
        extended = run(experiment, home / "run", workers=1, report=False)
    assert (extended.sessions.height, extended.evaluations) == (3 * 4, None)
    for table in ("episodes", "ledger"):
        kept = getattr(extended, table).filter(pl.col("session") < 2)
        assert kept.drop("student").equals(getattr(stored, table).drop("student"))
    with (home / "teacher.py").open("a") as file:
        file.write("# edited")
    with pytest.raises(BadInput, match=r"teacher\.py has changed"):
        run(experiment, home / "run")


def test_a_gymnasium_run_of_0_2_0_opens_and_lends_its_expert_but_is_not_mixed_in(tmp_path):
    folder = shutil.copytree(RELEASE_2 / "gym", tmp_path / "gym")
    stored = load(folder)
    assert (
        stored.summary["reward"].to_list()
        == pl.read_csv(folder / "summary.csv")["reward"].to_list()
    )
    write_report([stored], tmp_path / "report.html")
    keys = {
        "task": "gym:CartPole-v1",
        "sessions": 2,
        "episodes": 2,
        "budget": 5,
        "teacher": "early",
    }
    experiment = Experiment(**keys, expert={"load": next(folder.glob("experts/*"))})
    assert run(experiment, tmp_path / "new", report=False).ledger.height == 10
    with pytest.raises(BadInput, match="an earlier release played with other seeds"):
        run(experiment, folder)


@pytest.mark.parametrize("role", ["student", "teacher", "environment"])
@pytest.mark.parametrize("release", [RELEASE_2, RELEASE_4], ids=["version-1", "version-2"])
def test_a_stored_record_replays(release, role):
    assert replay_records(release / "messages.record", role, [], 60, trust=False) >= 5


@pytest.mark.parametrize("name", ["car", "gym"])
def test_a_run_of_0_3_0_opens_and_extends(name, tmp_path):
    home = shutil.copytree(RELEASE_3 / name, tmp_path / name)
    stored = load(RELEASE_3 / name / "run")
    summary = pl.read_csv(stored.folder / "summary.csv")
    assert stored.summary["unaided_reward"].to_list() == summary["unaided_reward"].to_list()
    experiment = Experiment.from_file(home / "experiment.toml", ["sessions=3"])
    extended = run(experiment, home / "run", workers=1, report=False)
    for table in ("episodes", "evaluations", "ledger"):
        assert getattr(extended, table)["session"].max() == 2
        assert getattr(extended, table).filter(pl.col("session") < 2).equals(getattr(stored, table))


@pytest.mark.parametrize("name", ["car", "neural", "lesson"])
def test_a_run_of_0_4_0_opens_whole(name, tmp_path):
    stored = load(shutil.copytree(RELEASE_4 / name / "run", tmp_path / "run"))
    summary = pl.read_csv(stored.folder / "summary.csv")
    for measure in ("unaided_reward", "advice"):
        assert stored.summary[measure].to_list() == summary[measure].to_list()
    write_report([stored], tmp_path / "report.html")


def test_a_run_of_0_4_0_extends_with_its_measures_and_lends_its_students(tmp_path):
    home, stored = shutil.copytree(RELEASE_4 / "car", tmp_path / "car"), load(RELEASE_4 / "car/run")
    experiment = Experiment.from_file(home / "experiment.toml", ["sessions=3"])
    extended = run(experiment, home / "run", workers=1, report=False)
    for table in ("episodes", "evaluations", "ledger", "measures"):
        assert getattr(extended, table)["session"].max() == 2
        assert getattr(extended, table).filter(pl.col("session") < 2).equals(getattr(stored, table))
    student = {
        "kind": "saved",
        "load": stored.folder_of(session=0, teacher="regret") / "student.npz",
    }
    again = Experiment(student=student, teacher="none", sessions=1, episodes=2)
    assert run(again, tmp_path / "again", report=False).episodes.height == 2


def test_a_network_of_0_4_0_advises_as_it_did(tmp_path):
    stored = load(RELEASE_4 / "neural/run")
    expert = {"kind": "learned", "load": next(stored.folder.glob("experts/*"))}
    keys = {"task": "gym:CartPole-v1", "steps": 5, "sessions": 2, "budget": 5, "teacher": "early"}
    ledger = run(Experiment(**keys, expert=expert), tmp_path, report=False).ledger
    assert ledger["advised"].to_list() == stored.ledger["advised"].to_list() != []


def test_a_journal_of_0_4_0_teaches_again(tmp_path):
    """Another release stored it, so its session is played again and compared."""
    home = shutil.copytree(RELEASE_4 / "lesson", tmp_path / "lesson")
    experiment = Experiment.from_file(home / "experiment.toml", ["sessions=1"])
    ledger = run(experiment, home / "run", workers=1, report=False).ledger
    assert ledger.equals(load(RELEASE_4 / "lesson/run").ledger)
    assert ledger.height == 2
