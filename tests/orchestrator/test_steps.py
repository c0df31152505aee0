"""Sessions that last a number of steps."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import row_of, tutelage, write_experiment
from worlds import experiment_on, play_on

from tutelage.orchestrator import BadInput, Experiment, run
from tutelage.protocol import referee_setup

KEYS = {
    "task": {"kind": "mountain-car", "start": "random", "step_cap": 300},
    "expert": {"kind": "optimal", "segments": 40},
    "sessions": 4,
    "steps": 5000,
    "budget": 25,
    "tuning_sessions": 2,
    "student": {"kind": "sarsa", "advice": "margin"},
    "teacher": ["none", "mistake-correcting", {"kind": "early", "class_size": 2}],
}
SESSION = ["teacher", "session"]


def play(out, keys=(), **options):
    options = {"transport": "direct", "report": False} | options
    return run(Experiment(**KEYS | dict(keys)), out, **options)


def assert_same(one, other):
    for table in ("episodes", "evaluations", "ledger", "summary"):
        assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return play(tmp_path_factory.mktemp("steps"), report=True)


def test_every_session_gets_its_steps_and_is_evaluated_on_time(results):
    episodes = results.episodes
    assert set(episodes.group_by(SESSION).agg(pl.col("steps").sum())["steps"]) == {5000}
    assert episodes.select(pl.col("steps").cum_sum().over(SESSION))["steps"].equals(
        episodes["total_steps"]
    )
    assert len(set(episodes.group_by(SESSION).len()["len"])) > 1
    cut = episodes.filter("unfinished")
    assert set(cut["total_steps"]) == {5000}
    assert not cut["terminated"].any()
    assert cut["steps"].max() < 300
    assert results.evaluations["total_steps"].to_list() == [*range(500, 5001, 500)] * 12
    assert row_of(results, "mistake-correcting")["unaided_steps_vs_none_high"] < 0


def test_an_unfinished_episode_is_in_no_mean(results):
    whole = results.episodes.filter(~pl.col("unfinished"))
    means = whole.group_by(SESSION, maintain_order=True).agg(
        "steps", late=pl.col("steps").filter(pl.col("total_steps") > 4000).mean()
    )
    assert len(whole) < len(results.episodes)
    assert results.sessions["steps"].to_list() == pytest.approx(means["steps"].list.mean())
    assert results.sessions["late_steps"].to_list() == pytest.approx(means["late"])
    curve = results.curves("steps").filter(teacher="none")
    assert curve["total_steps"].to_list() == [*range(300, 5001, 50)]
    assert curve["steps"].min() >= whole.filter(teacher="none")["steps"].min()
    assert results.figures()["learning"].axes[0].get_xlabel() == "Steps played"


def test_a_session_too_short_for_an_episode_has_no_mean(tmp_path, capsys):
    short = play(tmp_path, {"steps": 20, "teacher": "none"}, report=True)
    assert short.summary["steps"].is_null().all()
    assert "4 sessions ended no episode" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "options",
    [{"transport": "zmq", "workers": 2, "lanes": 3}, {"transport": "fused"}, {"lanes": 1}],
    ids=str,
)
def test_no_way_of_running_changes_them(options, results, tmp_path, monkeypatch):
    monkeypatch.setattr(referee_setup, "STEPS_BETWEEN_REPORTS", 700)
    assert_same(play(tmp_path, **options), results)


def test_they_resume_and_evaluation_changes_no_training(results, tmp_path):
    play(tmp_path / "out", {"sessions": 2})
    assert_same(play(tmp_path / "out"), results)
    assert play(tmp_path / "plain", {"evaluate_every": 0}).episodes.equals(results.episodes)
    with pytest.raises(BadInput, match="'steps' differs"):
        play(tmp_path / "out", {"steps": 6000})


def test_they_begin_as_sessions_in_episodes_do(results, tmp_path):
    keys = {key: value for key, value in KEYS.items() if key != "steps"}
    in_episodes = run(
        Experiment(**keys | {"episodes": 10, "teacher": "none"}),
        tmp_path,
        transport="direct",
        report=False,
    )
    columns = "session", "steps", "total_steps"
    start = results.episodes.filter(pl.col("episode") < 10, teacher="none")
    assert start.select(columns).equals(in_episodes.episodes.select(columns))
    assert in_episodes.curves("steps", against="steps")["total_steps"].max() <= 3000


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("Slippery", {"source": "numpy"}), ("OneSimulator", {}), ("Ageing", {}), ("OnlyOne", {})],
)
def test_an_evaluation_amid_an_episode_leaves_an_untidy_task_alone(name, kwargs, tmp_path):
    keys = {"kwargs": kwargs, "steps": 120, "sessions": 2, "student": "random"}
    evaluated = play_on(tmp_path, name, **keys, evaluate_every=7)
    assert len(evaluated.evaluations) == 2 * 17
    assert evaluated.episodes.equals(
        play_on(tmp_path, name, out="b", **keys, evaluate_every=0).episodes
    )


def test_a_session_has_one_length(tmp_path):
    with pytest.raises(BadInput, match="either `episodes` or `steps`"):
        Experiment(steps=10, episodes=10)
    with pytest.raises(BadInput, match="evaluate_every is more than steps"):
        experiment_on(tmp_path, "Ladder", steps=10, evaluate_every=11)
    file = write_experiment(tmp_path / "e.toml", episodes=5, sessions=3, teacher="none")
    ended = tutelage("run", file, "--set", "steps=700", "--dry-run", cwd=tmp_path)
    assert "Steps in a session: 700." in ended.stdout
    assert ["Teaching", "2,100", "0"] in map(str.split, ended.stdout.splitlines())
