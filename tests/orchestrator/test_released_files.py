"""What users stored with a release must open in every later one. Never remake these files."""

import shutil
import subprocess
import sys

import polars as pl
import pytest
from support import REPOSITORY

from tutelage.orchestrator import Experiment, load, run
from tutelage.orchestrator.report.page import write_report

STORED = REPOSITORY / "tests" / "stored" / "format-1"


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
