"""Max-update, margin, asking and reuse: each against its rule, and in whole runs."""

import numpy as np
import polars as pl
import pytest
import textbook
from support import WORLD, begin_for, lead, one_row, row_of

from tutelage.agents.students import make_student
from tutelage.orchestrator import Experiment, run
from tutelage.protocol import rows
from tutelage.protocol.world import World

HERE, THERE = np.array([0.3, 0.3]), np.array([-0.7, -0.7])
TABLE = World(actions=3, low=[0.0, 0.0], high=[3.0, 3.0], discrete=True, step_cap=6)


class Probe:
    """A student that learns nothing from rewards, so that only advice moves its weights."""

    def __init__(self, **settings):
        self.student, keep = make_student(begin_for("sarsa", settings, budget=5))
        self.student.td.lanes["step_size"] = 0
        self.weights = self.student.td.weights.cells["base"][0]
        self.weights[:] = np.random.default_rng(0).normal(size=self.weights.shape)
        offsets = keep()["offsets"][0]
        self.tiles = self.student.tiles.by_grid(8)[textbook.active_tiles(HERE, WORLD, offsets, 16)]
        self.worst, self.middle, self.best = self.q().argsort()

    def q(self):
        return self.weights[self.tiles].sum(0)

    def wander(self, steps, **flags):
        for _ in range(steps):
            lead(self.student, -1, step=1, state=THERE, **flags)


def test_max_update_is_equation_13_at_every_step():
    probe = Probe(advice="max-update")
    expected = probe.weights.copy()
    lead(probe.student, probe.worst, state=HERE)
    probe.wander(29)
    for _ in range(30):
        textbook.max_update(expected, probe.tiles, probe.worst, 2 * 0.08 / 8)
    np.testing.assert_allclose(probe.weights, expected)


def test_taking_pieces_in_turn_comes_to_the_same_as_taking_all_at_every_step():
    values = []
    for rehearsals in (1, 100):
        probe = Probe(advice="max-update", rehearsals=rehearsals)
        for state in (HERE, -HERE, THERE):
            lead(probe.student, probe.worst, state=state)
        probe.wander(60)
        values.append(probe.q()[probe.worst] - Probe().q()[probe.worst])
    assert values[0] > 0
    assert values[0] == pytest.approx(values[1], rel=0.03)


@pytest.mark.parametrize("forgets", [True, False])
def test_memory_lasts_unless_it_is_told_to_forget(forgets):
    probe = Probe(advice="max-update", forgets=forgets)
    lead(probe.student, probe.worst, state=HERE)
    probe.wander(1, truncated=1)
    before = probe.q()
    probe.wander(5)
    assert (probe.q() == before).all() == forgets


def test_margin_lowers_the_other_actions_and_keeps_them_down():
    probe = Probe(advice="margin", margin=10)
    advised = probe.q()[probe.worst]
    lead(probe.student, probe.worst, state=HERE)
    probe.weights[probe.tiles, probe.best] += 0.5
    probe.wander(1)
    assert sorted(probe.q()) == pytest.approx([advised - 10, advised - 10, advised])


def test_margin_drops_a_piece_that_learning_keeps_contradicting():
    probe = Probe(advice="margin", margin=10)
    lead(probe.student, probe.worst, state=HERE)
    for _ in range(6):
        probe.weights[probe.tiles, probe.best] += 1
        probe.wander(1)
    assert probe.q().argmax() == probe.best


def test_a_pair_speaks_only_of_its_two_actions():
    probe = Probe(advice="margin", margin=10, epsilon=0)
    before = probe.q()
    announced, taken = lead(probe.student, probe.worst, worse=probe.middle, state=HERE)
    assert announced == taken == probe.best
    assert probe.q()[probe.best] == before[probe.best]
    assert probe.q()[probe.middle] == pytest.approx(before[probe.worst] - 10)


@pytest.mark.parametrize(("reach", "follows"), [(0.0, False), (0.1, False), (0.2, True)])
def test_advice_carries_as_far_as_its_reach(reach, follows):
    student, _ = make_student(
        begin_for("sarsa", {"advice": "margin", "reach": reach, "epsilon": 0}, budget=1)
    )
    lead(student, 2, state=HERE)
    assert (lead(student, -1, state=HERE - [0.3, 0])[0] == 2) == follows


def asks(student, lanes=1, **seen):
    observations = one_row(rows.observation(WORLD), **seen).repeat(lanes)
    observations["lane"] = range(lanes)
    announcements = np.zeros(lanes, rows.ANNOUNCEMENT)
    student.announce(observations, announcements)
    return announcements["asks"].mean()


@pytest.mark.parametrize(("ask", "when_above"), [("important", 1), ("uncertain", 0)])
def test_asking_by_its_own_importance(ask, when_above):
    spread = float(np.ptp(Probe().q()))
    assert asks(Probe(ask=ask, ask_threshold=spread * 0.9).student, state=HERE) == when_above
    assert asks(Probe(ask=ask, ask_threshold=spread * 1.1).student, state=HERE) != when_above


def test_asking_by_visits_fades_as_in_ad_hoc():
    student, _ = make_student(begin_for("sarsa", {"ask": "visits"}, lanes=400))
    shares = [asks(student, 400, state=HERE) for _ in range(17)]
    np.testing.assert_allclose(shares, 1.5 ** -np.sqrt(np.arange(17)), atol=0.08)


@pytest.mark.parametrize(
    ("world", "advised", "other"),
    [(WORLD, HERE, THERE), (TABLE, [1, 1], [1, 2])],
    ids=["tiles", "table"],
)
def test_asking_by_visits_skips_a_state_already_advised_in_this_episode(world, advised, other):
    student, _ = make_student(begin_for("sarsa", {"ask": "visits"}, world, lanes=400))
    seen = one_row(rows.observation(WORLD), state=advised, episode=3).repeat(400)
    seen["lane"] = range(400)
    said, steps = np.zeros(400, rows.ANNOUNCEMENT), np.zeros(400, rows.STEP)
    advice = one_row(rows.ADVICE, action=-1, worse=-1).repeat(400)
    advice["action"][:200] = 2  # the other lanes ask too, and get no answer
    student.announce(seen, said)
    student.follow(seen, advice, steps)

    student.announce(seen, said)
    assert not said["asks"][:200].any()
    assert said["asks"][200:].mean() == pytest.approx(1 / 1.5, abs=0.1)
    assert asks(student, 200, state=other, episode=3) == 1
    for _ in range(7):  # these visits count, though it does not ask
        assert asks(student, 200, state=advised, episode=3) == 0
    assert asks(student, 200, state=advised, episode=4) == pytest.approx(1.5**-3, abs=0.1)


def test_advice_is_reused_with_a_decaying_chance():
    student, _ = make_student(begin_for("sarsa", {"reuse": 0.5, "epsilon": 0}))
    lead(student, 2, state=HERE)
    replays = [lead(student, -1, state=HERE)[0] == 2 for _ in range(200)]
    assert replays[0]
    assert 5 <= sum(replays) <= 11  # about log2 of the visits


@pytest.mark.xdist_group("running")
def test_remembered_advice_teaches_better_and_wrong_advice_is_got_over(tmp_path):
    students = [{"kind": "sarsa", "name": use, "advice": use} for use in ("informed", "margin")]
    correcting = {"kind": "mistake-correcting", "name": "mc", "threshold": 1.5, "noise": [0, 0.2]}
    experiment = Experiment(
        sessions=16, budget=50, student=students, teacher=[{"kind": "none"}, correcting]
    )
    results = run(experiment, tmp_path, transport="fused", report=False)
    assert row_of(results, "mc noise=0", student="margin")["steps"] < 120
    assert row_of(results, "mc noise=0", student="informed")["steps"] > 250
    noisy, alone = (row_of(results, name, student="margin") for name in ("mc noise=0.2", "none"))
    assert noisy["steps_vs_none_high"] < 0
    assert noisy["late_steps"] <= alone["late_steps"]
    unadvised = results.summary.filter(pl.col("teacher") == "none")
    assert unadvised["steps"].n_unique() == 1
