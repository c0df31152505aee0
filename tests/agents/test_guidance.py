"""Whole runs with a leading teacher and the critic-critic student."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tutelage.orchestrator import BadInput, Experiment, experiments, run

SHIPPED = Path(experiments.__file__).parent
STUDENT = {"kind": "critic-critic", "samples": 30_000}
KEYS = {
    "sessions": 3,
    "episodes": 12,
    "evaluate_every": 4,
    "student": [STUDENT, STUDENT | {"name": "other", "form": "printed", "epsilon": 0.1}],
    "teacher": {"kind": "leading", "episodes": [0, 5], "noise": 0.3},
}
pytestmark = pytest.mark.xdist_group("critic-critic")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return run(Experiment(**KEYS), tmp_path_factory.mktemp("led"), workers=1, report=False)


@pytest.mark.parametrize(
    "options",
    [
        {"transport": "zmq", "lanes": 5},
        {"transport": "direct", "lanes": 1},
        {"transport": "fused", "lanes": 7},
    ],
    ids=str,
)
def test_transport_and_lanes_change_nothing(reference, options, tmp_path):
    results = run(Experiment(**KEYS), tmp_path, workers=1, report=False, **options)
    for table in ("episodes", "ledger", "evaluations"):
        assert_frame_equal(getattr(results, table), getattr(reference, table), check_exact=True)


def test_evaluations_change_nothing(reference, tmp_path):
    results = run(Experiment(**KEYS | {"evaluate_every": 0}), tmp_path, transport="direct")
    assert_frame_equal(results.episodes, reference.episodes, check_exact=True)


def test_every_led_step_is_charged_and_in_the_ledger(reference):
    episodes = reference.episodes
    led = pl.col("episode") < pl.col("teacher_episodes")
    assert episodes.select(pl.col("advice") == pl.col("steps") * led).to_series().all()
    assert set(episodes["budget"]) == {0, 5 * 500}
    assert len(reference.ledger) == episodes.filter(led)["steps"].sum()
    numbered = episodes.filter(~led).with_columns(
        own_episode=pl.col("episode") - pl.col("teacher_episodes").cast(int)
    )
    assert_frame_equal(reference.own_episodes, numbered)


def test_examples_give_a_head_start(reference):
    own = reference.own_episodes.filter(pl.col("own_episode") < 5, student="critic-critic")
    unaided, guided = (own.filter(teacher_episodes=n)["steps"].mean() for n in (0, 5))
    assert guided < 220 < 300 < unaided


def test_look_aheads_are_counted_for_this_student_alone(tmp_path):
    keys = KEYS | {"student": [STUDENT, {"kind": "sarsa"}], "evaluate_every": 0, "episodes": 6}
    results = run(Experiment(**keys), tmp_path, transport="direct", report=False)
    successors = 3 * (pl.col("student") == "critic-critic")
    counted = pl.col("look_aheads") == successors * pl.col("steps")
    assert results.episodes.select(counted).to_series().all()


def test_a_task_that_cannot_look_ahead_is_refused():
    with pytest.raises(BadInput, match="'critic-critic' needs look-ahead, which this task lacks"):
        Experiment(task="gym:MountainCar-v0", student=STUDENT)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"student": STUDENT | {"projection": [0, 2]}}, "numbered from 0 to 1"),
        ({"student": STUDENT | {"projection": [1, 1]}}, "a dimension twice"),
        ({"student": STUDENT | {"cell": [0.1]}}, "this task has 2 dimensions"),
        ({"student": STUDENT | {"cell": [0, 0]}}, "a width above 0"),
        ({"student": STUDENT | {"cell": [1e-12, 1e-12]}}, "widen some"),
        ({"student": STUDENT | {"hidden": 100}}, "must be under 0.0198"),
        ({"teacher": {"kind": "leading", "feedback": "pair"}}, "cannot lead"),
        ({"task": {"kind": "mountain-car", "change": "pillar"}}, "task.change = 'pillar'"),
    ],
)
def test_bad_settings_are_named(keys, complaint, tmp_path):
    with pytest.raises(BadInput, match=complaint):
        run(Experiment(**{"teacher": {"kind": "none"}} | keys), tmp_path, transport="direct")


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("critic-*.toml")), ids=lambda file: file.stem)
def test_each_shipped_experiment_has_both_controls(file):
    conditions = Experiment.from_file(file).conditions
    assert any(not condition.student.fine_critic for condition in conditions)
    assert any(not c.teacher.advises or c.budget == 0 for c in conditions)
