"""Gymnasium environments as tasks, and our task as one."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from polars.testing import assert_frame_equal
from support import row_of

from tutelage.orchestrator import BadInput, Experiment, run

CORRIDOR = """
import gymnasium
from gymnasium import spaces

class Corridor(gymnasium.Env):
    '''Walk right to the end. Neither space starts at 0.'''

    def __init__(self, length=5, as_dict=False, pit=None, prize=-1):
        self.length, self.pit, self.prize = length, pit, prize
        self.action_space = spaces.Discrete(3, start=-1)
        places = spaces.Discrete(length + 1, start=10)
        self.observation_space = spaces.Dict(place=places) if as_dict else places

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2))
        return 10 + self.place, {}

    def step(self, action):
        assert action in (-1, 0, 1)
        if self.pit and self.place + action < 0:
            return 10, self.pit, True, False, {}
        self.place = max(self.place + int(action), 0)
        there = self.place == self.length
        return 10 + self.place, self.prize if there else -1, there, False, {}

gymnasium.register("Corridor-v0", Corridor, max_episode_steps=30)
"""


def corridor(folder, kind="gym:corridor:Corridor-v0", success="terminating", **kwargs):
    (folder / "corridor.py").write_text(CORRIDOR)
    keys = {"sessions": 4, "episodes": 30, "budget": 20, "evaluate_every": 30}
    expert = {"kind": "learned", "learners": 2, "episodes": 150}
    teachers = [{"kind": "none"}, {"kind": "early"}]
    task = {"kind": kind, "kwargs": kwargs, "success": success}
    return Experiment(folder, task=task, expert=expert, teacher=teachers, **keys)


def test_a_users_own_environment_is_learned_alike_over_any_transport(tmp_path, monkeypatch):
    results = run(corridor(tmp_path, length=12), tmp_path / "zmq", workers=1)
    assert results.record["experiment"]["student"][0]["tilings"] == 1
    assert row_of(results, "none")["unaided_steps"] <= 12
    assert row_of(results, "early")["steps_vs_none_high"] < 0
    ends = results.episodes.select("terminated", "success", "steps").unique()
    assert ends.filter(terminated=False).rows() == [(False, False, 30)]
    assert ends.filter(terminated=True)["success"].all()

    # Without its module's name: an ID that only this process has registered.
    spec = EnvSpec("Corridor-v0", "corridor:Corridor", max_episode_steps=30)
    monkeypatch.setitem(gymnasium.registry, "Corridor-v0", spec)
    unnamed = corridor(tmp_path, "gym:Corridor-v0", length=12)
    other = run(unnamed, tmp_path / "direct", transport="direct", lanes=3, workers=1, report=False)
    assert_frame_equal(other.episodes.drop("task"), results.episodes.drop("task"))


@pytest.mark.parametrize(("prize", "rule"), [(-1, "arriving"), (5, "rewarded")])
def test_ending_in_a_pit_is_no_success(prize, rule, tmp_path):
    experiment = corridor(tmp_path, success=rule, pit=-20, prize=prize)
    episodes = run(experiment, tmp_path / "out", transport="direct", report=False).episodes
    ended = episodes.filter("terminated")
    in_pit = ended["reward"] == -20 - (ended["steps"] - 1)
    assert in_pit.any()
    assert ended["success"].to_list() == (~in_pit).to_list()


def test_what_cannot_be_run_is_refused_by_its_cause(tmp_path):
    with pytest.raises(BadInput, match="must be numbers, in the form of its space"):
        corridor(tmp_path, as_dict=True)
    with pytest.raises(BadInput, match="unexpected keyword argument 'colour'"):
        corridor(tmp_path, colour=1)
    with pytest.raises(BadInput, match=r"actions must be Discrete.*wrappers:DiscretizeAction"):
        Experiment(task="gym:Pendulum-v1")
    with pytest.raises(BadInput, match="Did you mean: `Acrobot`"):
        Experiment(task="gym:Acrobat-v1")
    with pytest.raises(BadInput, match="need 4 numbers each"):
        Experiment(task={"kind": "gym:CartPole-v1", "low": [0]})


def test_unbounded_dimensions_are_bounded_by_the_user_or_by_what_was_seen():
    seen = Experiment(task="gym:CartPole-v1")
    assert seen.world.high[0] == pytest.approx(4.8)
    assert 1 < seen.world.high[1] < 10
    assert seen.conditions[0].student.gamma == 0.99
    given = Experiment(task={"kind": "gym:CartPole-v1", "low": [-1] * 4, "high": [1] * 4})
    assert given.world.high == [1] * 4
    assert Experiment(**seen.filled()).filled() == seen.filled()


@pytest.mark.parametrize("start", ["fixed", "random"])
def test_our_mountain_car_passes_gymnasiums_check_and_moves_like_theirs(start):
    ours = gymnasium.make("tutelage.environment.gym_envs:tutelage/MountainCar-v0", start=start)
    check_env(ours.unwrapped, skip_render_check=True)
    theirs = gymnasium.make("MountainCar-v0").unwrapped
    state, _ = ours.reset(seed=1)
    theirs.state, ended = state.copy(), False
    while not ended:
        action = 2 if state[1] >= 0 else 0
        (state, *outcome, _), (expected, *their_outcome, _) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(state, expected, atol=1e-6)
        assert outcome == their_outcome
        ended = outcome[1]
