"""What comes before the reported sessions is in proportion, foretold, and trips no deadline."""

import os
from unittest.mock import patch

import pytest
from peers import EXAMPLES, external, leaving_nothing
from support import row_of, tutelage, write_experiment
from worlds import experiment_on, play_on

from tutelage.orchestrator import BadInput, Experiment, run
from tutelage.orchestrator.preparation.forecast import forecast
from tutelage.orchestrator.progress import ProgressBar


@pytest.mark.parametrize(
    "teacher",
    ["early", "mistake-correcting", {"kind": "ad-hoc-visit", "practice_episodes": 2}],
    ids=["early", "tuned", "practised"],
)
def test_every_call_to_an_expert_is_foretold(teacher, tmp_path):
    keys = {"teacher": teacher, "budget": 5, "tuning_sessions": 1, "sessions": 2}
    experiment = experiment_on(tmp_path, "Counted", "counted", **keys)
    stages = forecast(experiment, [2], [False])
    assert not (tmp_path / "calls.log").exists()
    (tmp_path / "steps.log").unlink()
    results = run(experiment, tmp_path / "out", report=False)
    calls = len((tmp_path / "calls.log").read_text())
    assert calls <= sum(stage.expert_calls for stage in stages)
    assert len((tmp_path / "steps.log").read_text().split()) <= 50 * sum(s.episodes for s in stages)
    if teacher == "early":  # trying it twice on 7 states, scoring it on 8 episodes, and teaching
        assert calls == 2 * 7 + 8 * 6 + 2 * 5
        assert results.episodes["expert_calls"].sum() == 2 * 5


def test_a_program_calls_the_expert_only_where_it_reads_the_values(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tutelage.agents.own import run_teacher\n"
        "run_teacher(lambda asked: asked.best if asked.step == asked.session.number else None)"
    )
    teachers = [
        external(["python", "mine.py"]),
        external(
            ["python", EXAMPLES / "standalone_teacher.py"],
            name="mute",
            expert={"kind": "learned", "learners": 1, "episodes": 5},
        ),
    ]
    results = play_on(tmp_path, "Ladder", "counted", teacher=teachers)
    assert row_of(results, "external")["expert_calls"] == row_of(results, "external")["advice"] == 4
    assert len((tmp_path / "calls.log").read_text()) == 2 * 7 + 12 * 6 + 3 * 4
    assert row_of(results, "mute")["expert_calls"] is None  # it does not say


def test_preparation_keeps_to_the_lanes_and_the_survey_is_kept_with_the_run(tmp_path):
    keys = experiment_on(tmp_path, "Counted", "climb", evaluate_every=0).given
    file, log = write_experiment(tmp_path / "e.toml", **keys), tmp_path / "steps.log"
    experiment = Experiment.from_file(file)
    log.unlink()
    run(experiment, tmp_path / "out", lanes=1, workers=1, report=False)
    assert set(log.read_text().split()) == {"1"}
    log.unlink()
    run(file, tmp_path / "out", report=False)
    assert not log.exists()


@pytest.mark.parametrize(
    ("expert", "kwargs", "sessions"),
    [("climb", {"to_make": 2.6}, 1), ("climb", {"to_step": 0.15}, 24), ("slow", {}, 12)],
    ids=["constructor", "steps", "expert"],
)
def test_slow_code_trips_no_deadline_that_is_meant_for_one_reply(
    expert, kwargs, sessions, tmp_path
):
    keys = {"kwargs": kwargs, "task": {"step_cap": 1}, "episodes": 1, "evaluate_every": 0}
    results = play_on(tmp_path, "Slow", expert, sessions=sessions, deadline=1, **keys)
    assert results.ledger.height == sessions


def test_a_step_that_never_returns_ends_the_survey(tmp_path):
    with pytest.raises(BadInput, match="did not return from one call in time") as refusal:
        experiment_on(tmp_path, "Slow", kwargs={"to_step": 1000}, deadline=0.1)
    assert "in slips" in refusal.value.__notes__[0]


def test_threads_and_children_of_an_environment_end_with_the_command(tmp_path, monkeypatch):
    with leaving_nothing(monkeypatch, tmp_path):
        write_experiment(tmp_path / "e.toml", **experiment_on(tmp_path, "Littering").given)
        assert tutelage("run", "e.toml", cwd=tmp_path, timeout=100).returncode == 0


def test_a_teacher_is_not_trained_for_a_goal_that_the_task_does_not_name(tmp_path):
    teacher = {"kind": "sarsa", "reward": "goal", "trainings": 1, "training_sessions": 2}
    keys = {"teacher": teacher | {"snapshot": "last"}, "budget": 3}
    with pytest.raises(BadInput, match=r"set task\.success"):
        play_on(tmp_path, "Ladder", "climb", **keys)
    named = play_on(tmp_path, "Ladder", "climb", "named", task={"success": "terminating"}, **keys)
    assert list(named.folder.glob("teachers/*.npz"))


def test_many_lanes_of_a_slow_expert_may_take_longer_than_one_reply_can(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from tutelage.protocol.transport import connection\nconnection.MAX_BUSY = 0.1\n"
    )
    keys = {"task": {"step_cap": 1}, "episodes": 1, "evaluate_every": 0, "sessions": 12}
    play_on(tmp_path, "Slow", "slow", "compiled", **keys | {"sessions": 1})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert play_on(tmp_path, "Slow", "slow", deadline=1, **keys).ledger.height == 12


def test_tuning_on_gymnasium_finds_the_best_value_with_three_eighths_of_the_sessions(tmp_path):
    """On the ladder every piece helps, so the teacher should advise as often as it may."""
    keys = {"teacher": "random", "budget": 1000, "sessions": 1, "evaluate_every": 0, "episodes": 1}
    experiment = experiment_on(tmp_path, "Ladder", "climb", student="random", **keys)
    (tuning,) = [own for own in forecast(experiment, [1], [False]) if own.name == "Tuning"]
    assert tuning.episodes == 8 * 8 + 4 * 8
    assert run(experiment, tmp_path / "out", report=False).summary["probability"].item() == 0.5


def test_a_learner_stops_once_it_has_solved_a_task_whose_good_episodes_are_long(tmp_path):
    expert = {"kind": "learned", "learners": 2, "episodes": 4000}
    keys = {"task": "gym:CartPole-v1", "teacher": "early", "sessions": 10, "episodes": 2}
    played = []
    with patch.object(ProgressBar, "advance", lambda _, count: played.append(count)):
        results = run(Experiment(**keys, expert=expert), tmp_path, report=False)
    assert results.manifest.experts[0]["reward"] > 450
    assert sum(played) < 4000


def test_an_expert_is_copied_from_a_run_beside_only_if_it_would_come_out_the_same(tmp_path, capsys):
    def play(out, **changes):
        keys = {"task": "gym:CartPole-v1", "teacher": "early", "sessions": 2, "episodes": 2}
        keys |= {"expert": {"learners": 1, "episodes": 3}} | changes
        results = run(Experiment(**keys), tmp_path / out, workers=1, report=False)
        return results, "The expert is copied" in capsys.readouterr().err

    assert not play("runs/first")[1]
    (second, copied), (afresh, _) = play("runs/second", sessions=3), play("other/a", sessions=3)
    assert copied
    assert second.ledger.equals(afresh.ledger)
    assert second.manifest.experts == afresh.manifest.experts
    assert not play("runs/seed", seed=1)[1]
    task = {"kind": "gym:CartPole-v1", "kwargs": {"sutton_barto_reward": False}}
    assert not play("runs/task", task=task)[1]


def test_an_expert_on_a_users_own_task_is_learned_in_every_run(tmp_path, capsys):
    teacher = {"kind": "early", "expert": {"learners": 1, "episodes": 3}}
    for out in ("first", "second"):
        play_on(tmp_path, "Ladder", out=out, teacher=teacher)
    assert "copied" not in capsys.readouterr().err
    assert list(tmp_path.glob("second/experts/learned-*"))
