"""What goes beyond the paper, in whole runs: asking, votes, classes, pairs and own experts."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import row_of

from tutelage.orchestrator import BadInput, Experiment, Fault, run

pytestmark = pytest.mark.xdist_group("capabilities")

CORRECTING = {"kind": "mistake-correcting", "threshold": 1.0}
KEYS = {
    "sessions": 6,
    "episodes": 6,
    "budget": 60,
    "evaluate_every": 2,
    "student": [
        {"kind": "sarsa", "name": "margin", "advice": "margin"},
        {"kind": "sarsa", "name": "asking", "advice": "max-update", "ask": "visits", "reuse": 0.9},
    ],
    "teacher": [
        {"kind": "none"},
        {"kind": "random", "name": "class", "probability": 0.02, "class_size": 3},
        {"kind": "ad-hoc-td", "practice_episodes": 5},
        {"kind": "predictive", "threshold": 1.0},
        {"kind": "sarsa", "predicts": True, "trainings": 1, "training_sessions": 2},
        CORRECTING | {"name": "pairs", "feedback": "pair"},
        {
            "kind": "vote",
            "shares": [1, 1, 2],
            "members": [CORRECTING | {"noise": 0.3}] * 2 + [{"kind": "early"}],
        },
    ],
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(Experiment(**KEYS), tmp_path_factory.mktemp("all"), workers=1)


def test_they_compose_with_the_same_results_in_any_batch(results, tmp_path):
    keys = KEYS | {"evaluate_every": 0}
    other = run(Experiment(**keys), tmp_path, transport="direct", lanes=7, workers=1, report=False)
    assert_frame_equal(other.ledger, results.ledger)
    assert_frame_equal(other.episodes, results.episodes)
    assert results.summary.filter(pl.col("teacher") != "none")["advice"].min() > 0


def test_a_class_shares_one_budget(results):
    given = results.ledger.filter(teacher="class", student="margin")
    classes = given.group_by(pl.col("session") // 3).agg(
        pl.len(), members=pl.col("session").n_unique()
    )
    assert classes.select("len", "members").rows() == [(60, 3), (60, 3)]


def test_each_voter_has_a_budget_of_its_own(results):
    given = results.ledger.filter(teacher="vote", student="margin", session=0)
    assert dict(given["giver"].value_counts().rows()) == {
        "mistake-correcting 0": 15,
        "mistake-correcting 1": 15,
        "early 2": 30,
    }


def test_a_student_that_asks_is_watched_less(results):
    def steps_watched_for_each_played(student):
        first = results.episodes.filter(student=student, teacher="predictive", episode=0)
        return first["watched"].sum() / first["steps"].sum()

    assert steps_watched_for_each_played("margin") == 1
    assert 0 < steps_watched_for_each_played("asking") < 0.6
    assert results.ledger.filter(teacher="predictive")["episode"].min() == 1


def test_pairs_are_in_the_ledger_and_they_teach(results):
    pairs = results.ledger.filter(teacher="pairs")
    assert (pairs["worse"] == pairs["announced"]).all()
    assert results.ledger.filter(pl.col("teacher") != "pairs")["worse"].is_null().all()
    assert row_of(results, "pairs", student="margin")["steps_vs_none_high"] < 0


def test_the_report_shows_what_a_trained_teacher_learned(results):
    assert "What the trained teachers learned" in (results.folder / "report.html").read_text()


PILOTS = """
import numpy as np
def action(state): return 2 if state[1] >= 0 else 0
def values(states): return states[:, 1:] * np.array([-1, 0, 1]) + [0, 0, 1e-12]
def nonsense(state): return 7
def idle(state): return 1
"""


def lead_with(folder, function, **rest):
    (folder / "pilots.py").write_text(PILOTS)
    keys = {"sessions": 10, "episodes": 1, "budget": 500, "teacher": {"kind": "early"}}
    experiment = Experiment(
        folder, expert={"kind": "function", "function": function, **rest}, **keys
    )
    return run(experiment, folder / function.replace(":", "-"), transport="direct", report=False)


def test_an_expert_can_be_a_function_that_gives_actions_or_values(tmp_path, capsys):
    by_action = lead_with(tmp_path, "pilots:action")
    by_values = lead_with(tmp_path, "pilots:values", batched=True)
    assert by_action.episodes["steps"].max() == by_values.episodes["steps"].min() < 130
    assert "poor" not in capsys.readouterr().err

    lead_with(tmp_path, "pilots:idle")
    assert (
        "poor. Its mean reward is -500, which is no better than the -500 of random play"
        in capsys.readouterr().err
    )
    with pytest.raises(Fault, match="pilots:nonsense must return an action from 0 to 2"):
        lead_with(tmp_path, "pilots:nonsense")
    with pytest.raises(BadInput, match="cannot be imported"):
        lead_with(tmp_path, "pilots:missing")
