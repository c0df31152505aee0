"""Known results, on enough sessions to check them."""

import polars as pl
import pytest
from support import row_of

from tutelage.orchestrator import Experiment, run

CORRECTING = {"kind": "mistake-correcting"}
MARGIN = {"kind": "sarsa", "advice": "margin"}


def play(folder, **keys):
    return run(Experiment(**keys), folder, transport="fused", report=False)


def assert_matches(results, teacher, known, their_error=4.0):
    """Within sampling error: ours as measured, and that of an independent implementation."""
    for budget, steps in known.items():
        row = row_of(results, teacher, budget=budget)
        our_error = (row["steps_high"] - row["steps"]) / 1.96
        assert abs(row["steps"] - steps) < 2.6 * (our_error**2 + their_error**2) ** 0.5, row


@pytest.mark.parametrize(("task", "steps"), [("mountain-car", 306), ("mountain-car-printed", 225)])
def test_no_advice(task, steps, tmp_path):
    results = play(tmp_path, task=task, sessions=1000, teacher={"kind": "none"})
    assert row_of(results, "none")["steps"] == pytest.approx(steps, abs=5)


def test_heuristics_with_informed_exploration(tmp_path):
    teachers = [{"kind": "early"}, {"kind": "mistake-correcting"}]
    results = play(tmp_path, sessions=300, budget=[10, 25, 50, 75, 100], teacher=teachers)
    assert_matches(results, "early", {10: 305, 25: 311, 50: 303, 75: 301, 100: 205})
    assert_matches(results, "mistake-correcting", {10: 303, 25: 302, 50: 300, 75: 303, 100: 204})


@pytest.mark.parametrize(
    ("forgets", "known"),
    [
        (True, {10: 304, 25: 305, 50: 303, 75: 286, 100: 189}),
        (False, {10: 307, 25: 314, 50: 309, 75: 224, 100: 157}),
    ],
)
def test_max_update(forgets, known, tmp_path):
    student = {"kind": "sarsa", "advice": "max-update", "forgets": forgets}
    results = play(tmp_path, sessions=200, budget=list(known), student=student, teacher=CORRECTING)
    assert_matches(results, "mistake-correcting", {b: known[b] for b in (10, 25, 100)})
    # In between, the budget barely carries the car to the goal, and the result swings by 60 steps
    # with the threshold. So it depends on the values that tuning tries, and ours must be no worse.
    for budget in (50, 75):
        assert row_of(results, "mistake-correcting", budget=budget)["steps_low"] < known[budget]


def test_margin_is_near_perfect_on_little_advice(tmp_path):
    students = [MARGIN | {"name": "margin"}, MARGIN | {"name": "reach", "reach": 0.15}]
    results = play(tmp_path, sessions=200, budget=[10, 25], student=students, teacher=CORRECTING)
    assert row_of(results, "mistake-correcting", student="margin", budget=25)["steps"] <= 122
    assert row_of(results, "mistake-correcting", student="reach", budget=10)["steps"] <= 130


@pytest.mark.parametrize(
    ("advice", "budget", "steps"), [("margin", 25, 115), ("informed", 50, 220)]
)
def test_the_search_teacher(advice, budget, steps, tmp_path):
    keys = {"student": {"kind": "sarsa", "advice": advice}, "budget": budget, "sessions": 200}
    results = play(tmp_path, teacher={"kind": "search", "trainings": 1}, **keys)
    assert row_of(results, "search")["steps"] <= steps


def test_the_sarsa_teacher_learns_to_teach(tmp_path):
    results = play(tmp_path, sessions=500, budget=50, teacher={"kind": "sarsa"})
    assert results.episodes.group_by("training").agg(pl.mean("steps"))["steps"].median() <= 235


@pytest.mark.parametrize(
    ("task", "kind", "steps"),
    [
        ("mountain-car", "optimal", 103),
        ("mountain-car", "learned", 120),
        ("mountain-car-printed", "optimal", 94),
    ],
)
def test_experts_are_good(task, kind, steps, tmp_path):
    leading = {"teacher": {"kind": "early"}, "budget": 500, "episodes": 1, "sessions": 1}
    assert play(tmp_path, task=task, expert=kind, **leading).episodes["steps"][0] <= steps
