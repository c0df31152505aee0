"""Whole runs with a leading teacher and the critic-critic student."""

import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import REPOSITORY, tutelage

from tutelage.orchestrator import BadInput, Experiment, experiments, run
from tutelage.orchestrator.results.guidance import own_episodes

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
        pytest.param({"transport": "fused", "lanes": 7}, marks=pytest.mark.slow),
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
    assert_frame_equal(own_episodes(episodes), numbered)


def test_examples_give_a_head_start(reference):
    own = own_episodes(reference.episodes).filter(
        pl.col("own_episode") < 5, student="critic-critic"
    )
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


def late_episodes(name, students, folder):
    """Own episodes 51 to 60 of 40 sessions of a shipped experiment, with its mediocre teacher."""
    keys = Experiment.from_file(SHIPPED / name).filled()
    keys["student"] = [student for student in keys["student"] if student["name"] in students]
    keys["teacher"] = keys["teacher"][0]
    episodes = run(Experiment(**keys), folder, report=False).episodes
    late = own_episodes(episodes).filter(pl.col("own_episode").is_between(50, 59))
    assert len(late) == 40 * 10 * len(students)
    return late, -episodes.filter(pl.col("advice") > 0)["reward"].mean()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("-car", 150), ("", 68)], ids=["car", "flyer"])
def test_it_improves_on_mediocre_examples(name, most, tmp_path):
    late, examples = late_episodes(f"critic-critic{name}.toml", ["critic-critic"], tmp_path)
    assert -late["reward"].mean() <= most < examples / 1.4


@pytest.mark.slow
def test_it_finds_a_way_round_the_pillar_where_the_coarse_critic_cannot(tmp_path):
    students = ["critic-critic", "coarse, frozen"]
    late, _ = late_episodes("critic-critic-changes.toml", students, tmp_path)
    full, coarse = (late.filter(student=student)["success"].mean() for student in students)
    assert full >= 0.9
    assert coarse <= 0.1


@pytest.mark.slow
def test_a_full_batch_that_fits_in_one_tick_meets_the_default_deadline(tmp_path):
    """With no noise, every lane's example ends in the same tick."""
    keys = {"student": {"kind": "critic-critic"}, "teacher": {"kind": "leading", "episodes": 1}}
    experiment = Experiment(sessions=200, episodes=2, **keys)
    episodes = run(experiment, tmp_path, workers=1, report=False).episodes
    assert episodes.filter(episode=0)["steps"].n_unique() == 1
    assert len(episodes) == 400


@pytest.mark.slow
def test_the_tiled_students_learn_the_flyer_led_or_not(tmp_path):
    students = [{"kind": "sarsa"}, {"kind": "q-learning"}]
    teachers = [{"kind": "none"}, {"kind": "leading", "episodes": 5}]
    experiment = Experiment(task="flyer", sessions=10, student=students, teacher=teachers)
    summary = run(experiment, tmp_path, report=False).summary
    assert summary["late_reward"].min() > -150


@pytest.mark.slow
def test_the_commands_and_snippets_of_the_page_run(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/critic-critic.md").read_text()
    blocks = dict(re.findall(r"```(toml|python)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "guided.toml").write_text(blocks["toml"])
    (tmp_path / "orchestrator").symlink_to(REPOSITORY / "orchestrator")
    first, *others = (
        line.split() for line in re.findall(r"^tutelage (run .*)", page, re.MULTILINE)
    )
    ended = tutelage(*first, "--set", "sessions=2", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], names := {})
    assert len(names["late"]) == 2 * 10
    assert others
    for _, file, *options in others:
        assert Experiment.from_file(file, options[1::2]).conditions
