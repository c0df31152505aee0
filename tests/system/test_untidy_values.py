"""Values reach users' environments and experts as they were given, and the task stays theirs."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import tutelage, write_experiment
from worlds import experiment_on, play_on

from tutelage.orchestrator import BadInput, Experiment, Fault, run
from tutelage.orchestrator.report.tables import print_summary


def test_an_expert_may_fill_the_same_array_again(tmp_path):
    student = {"kind": "sarsa", "epsilon": 1}
    teacher = {"kind": "random", "probability": 0.5}
    ledger = play_on(tmp_path, "Ladder", "fills_one_array", student=student, teacher=teacher).ledger
    rungs = ledger["state"].list.first()
    assert set(ledger["advised"]) == {0, 1}
    assert ledger["advised"].to_list() == (rungs < 2.5).cast(int).to_list()


@pytest.mark.parametrize(
    ("name", "expert"),
    [
        ("Grid", "from_grid"),
        ("Grid", {"function": "from_grids", "batched": True}),
        ("Pair", "from_pair"),
    ],
    ids=["grid", "grids", "tuple"],
)
def test_an_expert_gets_the_environments_own_form(name, expert, tmp_path):
    assert set(play_on(tmp_path, name, expert).episodes["steps"]) == {6}


@pytest.mark.parametrize(("function", "shape"), [("transposed", "2, 7"), ("flattened", "14,")])
def test_a_batched_answer_of_the_wrong_shape_is_refused(function, shape, tmp_path):
    with pytest.raises(Fault, match=rf"got the shape \({shape}\) for 7 states"):
        play_on(tmp_path, "Ladder", {"function": function, "batched": True})


SCRIPT = """
import functools, gymnasium, numpy as np, untidy
from tutelage.orchestrator import Experiment, run

class Doubled(untidy.Typed):
    def reward(self):
        return FACTOR * super().reward()

FACTOR = 2
kwargs = {"goal": (0, 4), "costs": {4: -10.0}, "scale": np.float32(1)}
gymnasium.register("Named-v0", "untidy:Typed", max_episode_steps=9, kwargs=kwargs)
gymnasium.register("Partial-v0", functools.partial(untidy.Typed, **kwargs), max_episode_steps=9)
gymnasium.register("Local-v0", Doubled, max_episode_steps=9, kwargs=kwargs)
wrapper = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=-5)
rest = {"max_episode_steps": 9, "additional_wrappers": (wrapper,), "kwargs": kwargs}
gymnasium.register("Clipped-v0", untidy.Typed, **rest)
given = {"kind": "gym:untidy:Typed-v0", "kwargs": kwargs}
expert = {"kind": "function", "function": "untidy:climb"}
tasks = "gym:Named-v0", "gym:Partial-v0", "gym:Local-v0", "gym:Clipped-v0", given
for n, task in enumerate(tasks):
    experiment = Experiment(task=task, sessions=2, episodes=2, teacher="early", expert=expert)
    print(*run(experiment, str(n), workers=1, report=False).episodes["reward"].unique())
"""


def test_a_scripts_registrations_keep_their_types_and_count_as_its_code(tmp_path):
    experiment_on(tmp_path, "Ladder")
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def ending(text):
        (tmp_path / "script.py").write_text(text)
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.run(command, cwd=elsewhere, capture_output=True, text=True, timeout=280)

    ended = ending(SCRIPT)
    assert ended.stdout.split() == ["-13.0", "-13.0", "-26.0", "-8.0", "-13.0"], ended.stderr
    assert not list(elsewhere.rglob("*.pickle"))
    ended = ending(SCRIPT.replace("FACTOR = 2", "FACTOR = 3"))
    assert ended.stdout.split() == ["-13.0", "-13.0"]
    assert "holds a different experiment ('task' differs)" in ended.stderr


@pytest.mark.parametrize("transport", ["zmq", "direct", "fused"])
def test_relative_paths_mean_the_experiments_folder(transport, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "toll.txt").write_text("1")
    (tmp_path / "toll.txt").write_text("7")
    monkeypatch.chdir(tmp_path)
    episodes = play_on(home, "Tolled", transport=transport).episodes
    assert episodes["reward"].to_list() == (-episodes["steps"]).to_list()
    assert Path.cwd() == tmp_path


@pytest.mark.parametrize(
    ("name", "kwargs", "task", "steps", "cut"),
    [
        ("Wrapped", {}, {}, 650, 0),
        ("Unlimited", {"limit": 2500}, {}, 2500, 0),
        ("Unlimited", {"limit": 12_000}, {}, 12_000, 0),
        ("Unlimited", {}, {}, 500, 2),
        ("Wrapped", {}, {"step_cap": 30}, 30, 2),
    ],
)
def test_a_time_limit_of_its_own_is_kept_and_ours_is_counted(
    name, kwargs, task, steps, cut, tmp_path, capsys
):
    results = play_on(
        tmp_path, name, kwargs=kwargs, task=task, sessions=1, episodes=2, transport="direct"
    )
    assert set(results.episodes["steps"]) == {steps}
    assert results.summary["cut_episodes"].item() == cut
    print_summary(results)
    assert (
        f"cap of {steps}, which is not the task's own, cut 2 episodes" in capsys.readouterr().out
    ) == bool(cut)


def test_success_is_left_empty_unless_the_task_says(tmp_path):
    unknown = play_on(tmp_path, "Ladder", transport="direct")
    assert unknown.episodes["success"].is_null().all()
    assert pl.read_csv(unknown.folder / "summary.csv")["success"].is_null().all()
    episodes = play_on(
        tmp_path, "Saying", out="said", sessions=20, transport="direct", student="random"
    ).episodes
    assert set(episodes["success"]) == {True, False}
    assert episodes["success"].to_list() == episodes["terminated"].to_list()


@pytest.mark.parametrize(
    ("name", "expert", "warning"),
    [
        ("Paying", "climb", None),
        ("Ladder", "descend", "poor. Its mean reward is -50, which is no better than the"),
        ("Strict", "climb", "poor. Its mean reward is -6, where -3 counts as solved"),
    ],
)
def test_an_expert_is_judged_by_random_play_and_the_tasks_threshold(
    name, expert, warning, tmp_path, capsys
):
    (about,) = play_on(tmp_path, name, expert, sessions=10, transport="direct").record["experts"]
    assert about["poor"] == bool(warning)
    said = capsys.readouterr().err
    assert warning in said if warning else not said


def test_a_good_expert_of_a_game_of_chance_is_not_called_poor(tmp_path):
    (tmp_path / "cards.py").write_text(
        "def play(state): return int(state[0] < (17 if state[1] > 6 else 13))"
    )
    expert = {"kind": "function", "function": "cards:play"}
    for sessions in (2, 40):
        experiment = Experiment(
            tmp_path,
            task="gym:Blackjack-v1",
            sessions=sessions,
            episodes=5,
            teacher="early",
            expert=expert,
        )
        results = run(experiment, tmp_path / str(sessions), transport="direct", report=False)
        assert results.record["experts"][0]["poor"] is False


@pytest.mark.parametrize("at", [2, 35], ids=["in the survey", "in the run"])
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("raises", r"failed: KeyError: 'gear' \(untidy\.py, line \d+, in step\)"),
        ("nan", "a reward must be a finite number, not NaN"),
        ("vector", "a reward must be one number, not the vector"),
        ("info", "info must be a dict, not None"),
        ("outside", r"the state 99 is outside its observation space: Discrete\(41\)"),
        ("crashes", r"died of signal 6"),
    ],
)
def test_what_an_environment_does_wrong_is_named(fault, named, at, tmp_path):
    with pytest.raises(BadInput if at == 2 else Fault, match=named):
        play_on(tmp_path, "Faulty", "climb", kwargs={"fault": fault, "at": at})


@pytest.mark.parametrize(
    ("at", "expert", "transport", "line"),
    [
        (2, "climb", "zmq", 'return {}["gear"]'),
        (35, "climb", "zmq", 'return {}["gear"]'),
        (99, "raises_high_up", "zmq", "else [][0]"),
    ],
)
def test_the_whole_traceback_is_in_the_logs(at, expert, transport, line, tmp_path):
    keys = experiment_on(tmp_path, "Ladder", expert).given
    task = {"kind": "gym:untidy:Faulty-v0", "kwargs": {"fault": "raises", "at": at}}
    write_experiment(tmp_path / "e.toml", **keys | {"task": task})
    ended = tutelage("run", "e.toml", "--out", "out", "--transport", transport, cwd=tmp_path)
    assert ended.returncode in (1, 2)
    assert "Error: " in ended.stderr and "(untidy.py, line " in ended.stderr
    assert "out/logs/traceback.log" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert line in (tmp_path / "out/logs/traceback.log").read_text()


def test_a_step_in_the_old_form_of_four_parts_is_named(tmp_path):
    with pytest.raises(BadInput, match="step must return a state, a reward, terminated, truncated"):
        experiment_on(tmp_path, "Faulty", kwargs={"fault": "old", "at": 2})
