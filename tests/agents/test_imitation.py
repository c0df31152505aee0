"""Imitating advice: who leads, when the teacher `regret` speaks, and what tiles make of it."""

import numpy as np
import pytest
from peers import assert_same_play
from support import WORLD, begin_for, one_row, row_of

from tutelage.agents.students.handover import OWN, blank_handover
from tutelage.agents.teachers.base import LaneConfig
from tutelage.agents.teachers.regret import Regret
from tutelage.orchestrator import Experiment, run
from tutelage.protocol import rows

FITTED = 1
CAR = {
    "task": {"kind": "mountain-car", "start": "random"},
    "expert": {"kind": "optimal", "segments": 100},
    "sessions": 20,
    "episodes": 100,
    "budget": 5,
    "evaluation_episodes": 5,
    "student": {"kind": "sarsa", "name": "imitator", "advice": "imitate"},
    "teacher": ["none", "regret", {"kind": "regret", "name": "wrong", "noise": 1}],
}


class Session:
    """Of 200 episodes. The first trial is due after 10, and the others after 40."""

    def __init__(self, budget=9, policies=2):
        begin = begin_for("sarsa", {}, budget=budget, episodes=200)
        self.handover, self.episode = blank_handover(begin, policies, (0.1, 0.05, 0.2, 0)), 0
        self.random = np.random.default_rng(0)

    def seen(self, **fields):
        return one_row(rows.observation(WORLD), episode=self.episode, **fields)[0]

    @property
    def leader(self):
        return self.handover.policy_for(self.seen(evaluating=1))

    @property
    def player(self):
        return self.handover.policy_for(self.seen())

    def step(self, step, reward, ends=False):
        self.handover.count_reward(self.seen(step=step, reward=reward, terminated=ends))
        self.episode += ends

    def play(self, episodes, own, fitted):
        """Episodes of 10 steps, in which each policy earns about so much. Returns who played."""
        players = []
        for _ in range(episodes):
            players.append(self.player)
            self.step(10, (own, fitted)[self.player] + self.random.normal(), ends=True)
        return players


def advised(**settings):
    session = Session(**settings)
    assert session.handover.take_advice(0)
    return session


def test_the_first_piece_hands_over_at_once_if_there_is_a_policy_to_fit():
    session = Session()
    assert session.play(50, 0, 0) == [OWN] * 50
    assert session.handover.take_advice(0)
    assert session.player == session.leader == FITTED
    assert advised(policies=1).play(50, 0, 0) == [OWN] * 50


def test_there_is_one_early_trial_and_a_worse_policy_then_keeps_the_least_share():
    session = advised()
    assert session.play(41, 0, 100) == [FITTED] * 11 + [OWN] + [FITTED] * 29
    assert session.play(150, 0, 100).count(OWN) == pytest.approx(15, abs=3)
    assert session.leader == FITTED


def test_trials_begin_as_soon_as_the_advice_has_run_out():
    assert advised(budget=1).play(41, 0, 100).count(OWN) >= 4


def test_advice_that_is_given_in_a_trial_is_not_fitted():
    session = advised()
    session.play(11, 0, 100)
    assert (session.player, session.leader) == (OWN, FITTED)
    assert not session.handover.take_advice(0)
    session.play(1, 0, 100)
    assert session.handover.take_advice(0)


@pytest.mark.parametrize(("budget", "trials"), [(9, range(12, 19)), (1, range(2, 8))])
def test_a_fitted_policy_that_fails_the_first_trial_is_seldom_played_again(budget, trials):
    session = advised(budget=budget)
    session.play(12, 0, -5)
    assert session.leader == OWN
    session.play(38, 0, -5)
    assert session.play(150, 0, -5).count(FITTED) in trials
    assert session.leader == OWN


def test_the_lead_passes_to_whichever_has_proved_better():
    session = advised(budget=1)
    session.play(40, 0, 100)
    session.play(80, 150, 100)
    assert session.leader == OWN
    session.play(80, 50, 100)
    assert session.leader == FITTED


@pytest.mark.parametrize(("reward", "finisher"), [(-1, FITTED), (20, OWN)])
def test_the_leader_finishes_a_trial_that_is_long_and_behind(reward, finisher):
    session = advised()
    session.play(11, 0, 100)
    players = []
    for step in range(1, 20):
        session.step(step, reward)
        players.append(session.player)
    assert players == [OWN] * 12 + [finisher] * 7
    session.step(20, 1000, ends=True)  # which counts only for a policy that earned it alone
    assert session.leader == finisher


def plain_pace(regrets, budget, every):
    """The steps that are advised."""
    threshold, given = 0.0, []
    for step, regret in enumerate(regrets):
        left = budget - len(given)
        if left and regret > threshold:
            given.append(step)
            threshold = 1.15 * (threshold if threshold else regret)
        threshold *= 1.15 ** -(left / budget / every)
    return given


def advised_steps(regrets, budget, **settings):
    rule = Regret.rule([LaneConfig(Regret(**settings), budget, 0, {}, False, 10)], WORLD)
    given, stream = [], np.zeros(2, np.uint64)
    for step, regret in enumerate(regrets):
        asked = one_row(rows.question(WORLD), announced=2, remaining=budget - len(given))[0]
        if len(given) < budget and rule.advises(0, asked, np.array([-1e9, regret, 0.0]), stream):
            given.append(step)
    return given


REGRETS = np.maximum(np.random.default_rng(0).normal(size=4000), 0)


@pytest.mark.parametrize(("budget", "every"), [(5, 20), (100, 20), (100, 3)])
def test_regret_keeps_the_plain_versions_pace_at_any_scale(budget, every):
    given = advised_steps(REGRETS, budget, every=every)
    assert given == plain_pace(REGRETS, budget, every)
    assert given == advised_steps(REGRETS / 1024, budget, every=every)
    assert REGRETS[given].min() > 0


def test_regret_advises_one_step_in_every_so_many_and_slows_as_its_budget_runs_out():
    given = advised_steps(REGRETS, 10**6)
    assert len(given) == pytest.approx(4000 / 20, rel=0.15)
    assert REGRETS[given].mean() > 2 * REGRETS[REGRETS > 0].mean()
    gaps = np.diff(advised_steps(REGRETS, 100))
    assert gaps[-10:].mean() > 3 * gaps[10:20].mean()


def test_regret_with_a_fixed_threshold_has_no_pace():
    assert advised_steps(REGRETS, 50, threshold=1.0) == np.flatnonzero(REGRETS > 1)[:50].tolist()


def play(out, keys=(), **options):
    experiment = Experiment(**CAR | dict(keys))
    return run(experiment, out, transport="direct", workers=1, report=False, **options)


def test_five_pieces_teach_the_car_and_wrong_ones_do_no_lasting_harm(tmp_path):
    results = play(tmp_path)
    alone, taught, misled = (row_of(results, name) for name in ("none", "regret", "wrong"))
    assert 4 < taught["advice"] <= 5 and 4 < misled["advice"] <= 5
    assert taught["steps"] < 0.6 * alone["steps"]
    assert taught["late_score"] > 0.95 * alone["late_score"]
    assert misled["late_score"] > 0.95 * alone["late_score"] > 0.5


def test_an_imitator_and_its_neighbours_in_a_batch_leave_each_other_alone(tmp_path):
    keys = {"sessions": 3, "episodes": 20, "evaluation_episodes": 1, "teacher": CAR["teacher"][1:]}
    students = [{"kind": "sarsa"}, CAR["student"], {"kind": "q-learning", "advice": "margin"}]
    together = play(tmp_path / "together", keys | {"student": students})
    apart = play(tmp_path / "apart", keys | {"student": students}, lanes=1)
    assert_same_play(together, apart)
    assert together.evaluations.equals(apart.evaluations)
