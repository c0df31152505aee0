"""Images, dicts and tuples, masks and wrappers."""

import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from support import row_of
from worlds import experiment_on, play_on

from tutelage.environment.gym.checks import write_steps
from tutelage.environment.gym.spaces import world_of
from tutelage.orchestrator import BadInput, Fault
from tutelage.protocol import rows

SHAPES = st.lists(st.integers(1, 9), max_size=3).map(tuple)
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.integers(1, 300)),
    st.just(spaces.MultiDiscrete([2, 5])),
    st.builds(
        spaces.Box, st.just(0), st.just(1), SHAPES, st.sampled_from(["?", "u1", "i2", "f4", "f8"])
    ),
    st.just(spaces.Box(2**60, 2**60 + 9, (300,), np.int64)),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)


class Holder:
    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(SPACES)
def test_any_observation_arrives_as_it_was_given(space):
    world, _ = world_of(Holder(space), masked=False)
    space.seed(0)
    given = [space.sample() for _ in range(3)]
    sent = np.zeros(3, rows.observation(world))
    write_steps([(own, 0.0, False, False, {}) for own in given], sent, world, "task")
    states = np.frombuffer(sent.tobytes(), sent.dtype)["state"]
    np.testing.assert_equal(world.each(states), given)
    assert all(own in space for own in world.each(states))
    assert world.flat(states).shape == (3, world.dimensions)
    assert world.is_vector or states.shape[1] == world.own_form.nbytes


def test_a_small_dict_gets_a_table(tmp_path):
    results = play_on(tmp_path, "Named", episodes=30, transport="direct")
    assert results.summary["final_steps"].item() == 6


def test_every_teacher_teaches_from_pictures_and_the_text_is_left_out(tmp_path, capsys):
    learners = [
        {"kind": "sarsa", "trainings": 1, "training_sessions": 2, "snapshot": "last"},
        {"kind": "search", "trainings": 1, "rounds": 1, "candidates_per_round": 4},
    ]
    teachers = ["mistake-correcting", "predictive", "ad-hoc-visit", *learners]
    keys = {"steps": 150, "budget": 20, "tuning_sessions": 1, "transport": "direct"}
    results = play_on(tmp_path, "Scene", "from_scene", student="random", teacher=teachers, **keys)
    assert "Text is left out of the observations: 'note'." in capsys.readouterr().err
    assert set(results.ledger["advised"]) == {1}
    assert set(results.ledger["teacher"]) >= {*teachers[:3], "search"}
    assert results.ledger["state"].is_null().all()
    assert "map" not in results.figures()


@pytest.mark.parametrize(
    ("kwargs", "student", "said"),
    [
        ({}, "sarsa", "lays tiles over a short vector.*use the student 'dqn'"),
        ({"side": 1500}, "random", "4,500,000 bytes: the limit is 4 MiB"),
        (
            {"spoilt": [1, 2]},
            "random",
            r"'picture' must have the shape \(2, 20, 20\), not 2 numbers",
        ),
        ({"spoilt": [0.5] * 800}, "random", "'picture' must fit uint8"),
    ],
)
def test_what_does_not_fit_is_refused(kwargs, student, said, tmp_path):
    with pytest.raises(BadInput, match=said):
        experiment_on(tmp_path, "Scene", kwargs=kwargs, student=student)


def test_built_in_agents_keep_to_the_mask(tmp_path):
    """The task itself fails on any action that is not allowed, and such actions look best."""
    students = [
        {"kind": "q-learning", "epsilon": 0.5, "initial_q": 50.0, "advice": "max-update"},
        {"kind": "sarsa", "initial_q": 50.0, "reuse": 0.9},
        "random",
    ]
    teachers = [
        "none",
        {"kind": "early", "noise": 0.5},
        {"kind": "early", "name": "pairs", "feedback": "pair"},
        {"kind": "importance", "threshold": 0.5},
        {"kind": "importance", "name": "silent", "threshold": 2.0},
    ]
    keys = {"student": students, "teacher": teachers, "budget": 20, "episodes": 300, "sessions": 2}
    results = play_on(
        tmp_path, "Gated", "prefers_the_forbidden", task={"mask": True}, transport="direct", **keys
    )
    assert set(results.ledger.filter(teacher="importance")["advised"]) == {1, 3}
    assert "silent" not in results.ledger["teacher"]
    # Had it bootstrapped from the untouched values of masked actions, every step would look alike.
    assert row_of(results, "none", student="q-learning")["final_steps"] == 6


def test_an_expert_may_ask_for_the_mask_and_a_missing_mask_is_named(tmp_path):
    keys = {"task": {"mask": True}, "student": "random", "transport": "direct"}
    assert set(play_on(tmp_path, "Gated", "climb_gated", **keys).episodes["steps"]) == {6}
    with pytest.raises((BadInput, Fault), match="has no 'action_mask' in its info"):
        play_on(tmp_path, "Gated", "climb_gated", out="b", kwargs={"forgets_at": 3}, **keys)


def test_wrappers_apply_in_order_and_time_limits_count_their_own_steps(tmp_path):
    (tmp_path / "skipping.py").write_text(
        "import gymnasium\n"
        "class Twice(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        first, (state, reward, *rest) = self.env.step(0)[1], self.env.step(0)\n"
        "        return state, first + reward, *rest\n"
    )
    clip = {"name": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": -1.5}}
    keys = {"student": "random", "transport": "direct"}
    for cap, steps in (({}, 25), ({"step_cap": 10}, 10)):
        task = {"wrappers": ["skipping:Twice", clip]} | cap
        episodes = play_on(tmp_path, "Ladder", out=str(steps), task=task, **keys).episodes
        assert episodes.select(pl.col("steps", "reward")).unique().rows() == [(steps, -1.5 * steps)]
    for name, said in (("Twice", "must name its module"), ("skipping:Thrice", "Thrice")):
        with pytest.raises(BadInput, match=said):
            experiment_on(tmp_path, "Ladder", task={"wrappers": [name]})
