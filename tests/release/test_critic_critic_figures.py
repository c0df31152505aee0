"""Known results of the critic-critic student and on the flyer."""

from pathlib import Path

import polars as pl
import pytest

from tutelage.orchestrator import Experiment, experiments, run

SHIPPED = Path(experiments.__file__).parent


def late_episodes(name, students, folder):
    """Own episodes 51 to 60 of 40 sessions of a shipped experiment, with its mediocre teacher."""
    keys = Experiment.from_file(SHIPPED / name).filled()
    keys["student"] = [student for student in keys["student"] if student["name"] in students]
    keys["teacher"] = keys["teacher"][0]
    results = run(Experiment(**keys), folder, report=False)
    episodes = results.episodes
    late = results.own_episodes.filter(pl.col("own_episode").is_between(50, 59))
    assert len(late) == 40 * 10 * len(students)
    return late, -episodes.filter(pl.col("advice") > 0)["reward"].mean()


@pytest.mark.parametrize(("name", "most"), [("-car", 150), ("", 68)], ids=["car", "flyer"])
def test_it_improves_on_mediocre_examples(name, most, tmp_path):
    late, examples = late_episodes(f"critic-critic{name}.toml", ["critic-critic"], tmp_path)
    assert -late["reward"].mean() <= most < examples / 1.4


def test_it_finds_a_way_round_the_pillar_where_the_coarse_critic_cannot(tmp_path):
    students = ["critic-critic", "coarse, frozen"]
    late, _ = late_episodes("critic-critic-changes.toml", students, tmp_path)
    full, coarse = (late.filter(student=student)["success"].mean() for student in students)
    assert full >= 0.9
    assert coarse <= 0.1


def test_a_full_batch_that_fits_in_one_tick_meets_the_default_deadline(tmp_path):
    """With no noise, every lane's example ends in the same tick."""
    keys = {"student": {"kind": "critic-critic"}, "teacher": {"kind": "leading", "episodes": 1}}
    experiment = Experiment(sessions=200, episodes=2, **keys)
    episodes = run(experiment, tmp_path, workers=1, report=False).episodes
    assert episodes.filter(episode=0)["steps"].n_unique() == 1
    assert len(episodes) == 400


def test_the_tiled_students_learn_the_flyer_and_advice_helps_sarsa(tmp_path):
    students = [{"kind": "sarsa"}, {"kind": "q-learning"}]
    teachers = [{"kind": "none"}, {"kind": "leading", "episodes": 5}]
    experiment = Experiment(task="flyer", sessions=10, student=students, teacher=teachers)
    summary = run(experiment, tmp_path, report=False).summary
    assert summary["late_reward"].min() > -150
    led = summary.filter(student="sarsa", teacher="leading")
    assert led["reward_vs_none_low"].item() > 0
