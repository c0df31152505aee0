"""Sessions are independent and repeatable, whatever users' code shares."""

import json

import gymnasium
import pytest
from peers import assert_same_play, external, run_tiny
from polars.testing import assert_frame_equal
from worlds import play_on

from tutelage.orchestrator import load
from tutelage.protocol.support.seeds import derive_seed, users_seed


def assert_same(one, other, tables=("episodes", "evaluations")):
    for table in tables:
        assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)


def sessions_differ(results):
    return results.episodes.group_by("session").agg("reward")["reward"].n_unique() > 1


@pytest.mark.parametrize("source", ["random", "numpy", "module"])
def test_an_environment_may_draw_from_a_shared_generator(source, tmp_path, capsys):
    keys = {"kwargs": {"source": source}, "student": {"kind": "sarsa", "epsilon": 0.5}}
    results = play_on(tmp_path, "Slippery", **keys)
    assert capsys.readouterr().err.count("Each session gets a process of its own") == 1
    assert sessions_differ(results)
    assert_same(
        play_on(tmp_path, "Slippery", out="a", lanes=1, transport="direct", **keys), results
    )
    plain = play_on(tmp_path, "Slippery", out="b", evaluate_every=0, workers=2, **keys)
    assert_same(plain, results, ["episodes"])


def test_an_environment_may_draw_from_torch(tmp_path):
    pytest.importorskip("torch")
    keys = {"kwargs": {"source": "torch"}, "sessions": 2, "evaluate_every": 0}
    results = play_on(tmp_path, "Slippery", "climb", **keys)
    assert sessions_differ(results)
    assert_same(play_on(tmp_path, "Slippery", "climb", "a", lanes=1, **keys), results, ["episodes"])


def test_a_well_behaved_environment_shares_its_process_and_gets_small_seeds(tmp_path, capsys):
    results = play_on(tmp_path, "Slippery", kwargs={"source": "legacy"})
    assert results.record["survey"]["findings"]["isolated"] is False
    assert not capsys.readouterr().err


def test_a_draw_that_no_survey_saw_is_noticed_in_the_run(tmp_path, capsys):
    results = play_on(tmp_path, "DrawsAtTheTop", "climb")
    assert results.record["survey"]["findings"]["isolated"] is False
    assert "The task shares state or a global generator" in capsys.readouterr().err
    assert results.episodes["reward"].n_unique() == 3 * 4
    assert_same(play_on(tmp_path, "DrawsAtTheTop", "climb", "a", lanes=1), results)


@pytest.mark.parametrize("name", ["OneSimulator", "OneBuffer", "OnlyOne"])
def test_environments_may_share_a_simulator_or_a_buffer(name, tmp_path):
    teacher = {"kind": "random", "probability": 0.7}  # so that sessions get out of step
    results = play_on(tmp_path, name, "climb", teacher=["early", teacher])
    assert set(results.episodes.filter(teacher="early")["steps"]) == {6}
    assert results.record["experts"][0]["steps"] == 6
    led = results.ledger.filter(teacher="early")
    assert led["state"].list.first().to_list() == led["step"].to_list()
    assert_same(play_on(tmp_path, name, "climb", "a", teacher=["early", teacher], lanes=1), results)


@pytest.mark.parametrize("expert", ["dithers", "tires"])
def test_an_expert_may_draw_globally_or_remember(expert, tmp_path, capsys):
    results = play_on(tmp_path, "Ladder", expert)
    assert f"The expert untidy:{expert} shares state" in capsys.readouterr().err
    assert set(results.ledger["advised"]) == {0, 1}
    assert sessions_differ(results) == (expert == "dithers")
    assert_same(play_on(tmp_path, "Ladder", expert, "a", lanes=1), results, ["episodes", "ledger"])


def test_a_program_may_draw_globally_and_gets_small_seeds(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import random\nfrom tutelage.agents.own import run_teacher\n"
        "run_teacher(lambda asked: random.randrange(3) if asked.session.seed < 2**31 else None)"
    )
    keys = {"teacher": external(["python", "mine.py"])}
    results = run_tiny(tmp_path, keys)
    assert results.ledger.height == 4 * 25
    assert results.ledger.group_by("session").agg("advised")["advised"].n_unique() == 4
    (tmp_path / "out").rename(tmp_path / "first")
    assert_same_play(run_tiny(tmp_path, keys, lanes=1), load(tmp_path / "first"))


def test_code_that_does_not_repeat_is_reported_once_and_can_be_resumed(tmp_path, capsys):
    for sessions in (2, 3):
        results = play_on(tmp_path, "Slippery", kwargs={"source": "unseeded"}, sessions=sessions)
        assert capsys.readouterr().err.count("does not repeat from its seed") == 1
        assert results.sessions.height == sessions


@pytest.mark.parametrize("uncopyable", [False, True], ids=["copy", "fork"])
def test_evaluation_starts_from_what_the_environment_remembers_and_changes_none_of_it(
    uncopyable, tmp_path
):
    keys = {"kwargs": {"uncopyable": uncopyable}, "sessions": 2}
    results = play_on(tmp_path, "Ageing", **keys)
    assert_same(
        play_on(tmp_path, "Ageing", out="a", evaluate_every=0, **keys), results, ["episodes"]
    )
    age, steps = (
        results.episodes["steps"].to_numpy().reshape(2, 4).cumsum(1).ravel(),
        results.evaluations["steps"],
    )
    assert (
        results.evaluations["reward"].to_list()
        == (-steps * age - steps * (steps + 1) / 2).to_list()
    )


STUDENT = """
import json
from tutelage.agents.own import run_student

class Noting:
    def __init__(self, session):
        pass
    def choose(self, seen):
        print(json.dumps([seen.evaluating, seen.state.tolist()]))
        return seen.step % 2
    def learn(self, transition):
        pass

run_student(Noting)
"""


def test_a_normalised_student_is_evaluated_on_the_statistics_that_it_trained_on(tmp_path):
    (tmp_path / "noting.py").write_text(STUDENT)
    keys = {"sessions": 1, "episodes": 3, "student": external(["python", "noting.py"])}
    results = play_on(tmp_path, "Normalised", evaluate_every=3, **keys)
    assert_same(
        play_on(tmp_path, "Normalised", out="a", evaluate_every=0, **keys), results, ["episodes"]
    )
    lines = map(json.loads, (tmp_path / "out/logs/student.log").read_text().splitlines())
    shown = [state for evaluating, state in lines if evaluating]

    plain = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    session = derive_seed(0, "results", 0, "task")
    for evaluating, number in [(0, 1), (0, 2), (0, 3), (1, 1)]:
        plain.update_running_mean = not evaluating
        state, ended, states = (
            plain.reset(seed=users_seed(session, evaluating, number))[0],
            False,
            [],
        )
        while not ended:
            states.append(state.tolist())
            state, _, ended, *_ = plain.step((len(states) - 1) % 2)
    assert shown == states


def test_a_seeded_generator_in_a_module_gives_each_session_its_own_draws(tmp_path):
    assert sessions_differ(play_on(tmp_path, "Ladder", "wavers"))
    slippery = play_on(tmp_path, "Slippery", "climb", "slippery", kwargs={"source": "module"})
    assert sessions_differ(slippery)


def test_a_class_attribute_that_only_good_play_changes_is_not_shared(tmp_path):
    results = play_on(tmp_path, "OnePrize", "climb", task={"step_cap": 70}, evaluate_every=0)
    assert set(results.episodes["reward"]) == {100}


def test_an_experts_memory_of_a_rare_state_starts_afresh_in_each_session(tmp_path):
    keys = {"kwargs": {"top": 60}, "task": {"step_cap": 70}, "evaluate_every": 0}
    results = play_on(tmp_path, "Ladder", "tires_high_up", **keys)
    assert results.episodes["steps"].to_list() == [60, 62, 60, 60] * 3


def test_a_count_that_changes_no_play_costs_no_processes(tmp_path, capsys):
    results = play_on(tmp_path, "CountsItsSteps", "climb")
    assert set(results.episodes["steps"]) == {6}
    assert "process of its own" not in capsys.readouterr().err
