"""Each teacher's rule, question by question."""

import numpy as np
import pytest
import textbook
from support import WORLD, begin_for, one_row

from tutelage.agents.experts.tiled import from_table
from tutelage.agents.teachers import make_teacher
from tutelage.agents.teachers.ad_hoc import count_visits
from tutelage.agents.teachers.sarsa import Sarsa
from tutelage.protocol import rows

EXPERT = from_table(np.array([[1.0, 0.5, 2.0]]), 2, 0)  # the same values in every state


def teacher_of(kind, settings=None, learning=False, episodes=10, **files):
    files = {"expert": EXPERT} | files
    return make_teacher(
        begin_for(kind, settings or {}, budget=9, episodes=episodes, files=files, keep=learning)
    )


def consult(teacher, **fields):
    fields = {"open": 1, "remaining": 9, "announced": -1} | fields
    advice = one_row(rows.ADVICE)
    teacher.role.advise(one_row(rows.question(WORLD), **fields), advice, np.zeros(1, np.uint8))
    return advice.tolist()[0]


def test_only_teachers_that_use_announcements_sign_up_for_them():
    quiet = ("early", "importance", "predictive")
    for kind in (*quiet, "mistake-correcting"):
        join = teacher_of(kind, {} if kind == "early" else {"threshold": 0}).join
        assert join.announcements == [kind not in quiet]


def test_noise_is_the_share_of_wrong_advice():
    teacher = teacher_of("early", {"noise": 0.2})
    shares = np.bincount([consult(teacher)[0] for _ in range(3000)]) / 3000
    np.testing.assert_allclose(shares, [0.1, 0.1, 0.8], atol=0.025)


def test_a_pair_names_any_action_that_beats_the_announced_one():
    teacher = teacher_of("mistake-correcting", {"threshold": 0, "feedback": "pair"})
    assert {consult(teacher, announced=1) for _ in range(50)} == {(0, 1), (2, 1)}
    assert {consult(teacher, announced=0) for _ in range(50)} == {(2, 0)}
    assert consult(teacher, announced=2) == (-1, -1)


def test_the_predictive_teacher_corrects_what_the_student_did_in_the_last_episode():
    teacher = teacher_of("predictive", {"threshold": 0})
    right, wrong = [0.5, 0.5], [-0.5, -0.5]
    previous = -1
    for step in range(20):
        state, action = (right, 2) if step % 2 else (wrong, 0)
        assert consult(teacher, step=step, state=state, previous=previous)[0] == -1
        previous = action
    assert consult(teacher, episode=1, state=right, previous=-1)[0] == -1
    assert consult(teacher, episode=1, step=1, state=wrong, previous=2)[0] == 2


@pytest.mark.parametrize(
    ("kind", "chance"), [("ad-hoc-visit", 1 - 1.4**-2), ("ad-hoc-td", 1 - 2.5 ** -(2 * 1.5))]
)
def test_ad_hoc_teachers_advise_where_they_have_been(kind, chance):
    teacher = teacher_of(kind, visits={"counts": count_visits(np.full((4, 2), 0.5), WORLD)})
    given = np.mean([consult(teacher, state=0.5)[0] == 2 for _ in range(2000)])
    assert given == pytest.approx(chance, abs=0.03)
    assert all(consult(teacher, state=-0.5)[0] == -1 for _ in range(100))


def test_the_sarsa_teacher_learns_from_equation_4_by_the_textbook_update():
    episodes, budget = 6, 9
    policy = Sarsa().untrained(WORLD, budget, episodes, seed=3)
    settings = {"budget_feature": "remaining", "epsilon": 0.3, "gamma": 0.9, "lambda": 0.8}
    policy["counts_given"][:] = False
    teacher = teacher_of("sarsa", settings, learning=True, episodes=episodes, policy=policy)
    book = textbook.TD(len(policy["weights"]), 2, 0.02 / 8, 0.9, 0.8, 0.0, False, True)
    random, grids = np.random.default_rng(0), np.arange(8)

    def features(state, action, remaining, episode):
        h = 8 * 17 * 17
        m, last = h + 4 * 8, h + 4 * 8 + 4 * 8
        refs = (policy["count_offsets"] + [[remaining / 3], [episode / 3]]).astype(int)
        g = textbook.active_tiles(state, WORLD, policy["state_offsets"], 16)
        return np.r_[
            g, h + (action + 1) * 8 + grids, m + refs[0] * 8 + grids, last + refs[1] * 8 + grids
        ]

    last, reward, remaining = None, None, budget
    for episode in range(episodes):
        succeeds = episode % 2 == 1
        for step in range(6):
            state, action = random.uniform(-1, 1, 2), int(random.integers(3))
            shown = {"episode": episode, "step": step, "state": state, "remaining": remaining}
            if step == 5:
                consult(
                    teacher,
                    **shown,
                    open=0,
                    terminated=succeeds,
                    success=succeeds,
                    truncated=not succeeds,
                )
                reward = WORLD.step_cap - 0.9 * 5 if succeeds else -1
                continue
            said = {"announced": action} if remaining else {"previous": action, "open": 0}
            advised = int(consult(teacher, **shown, **said)[0] != -1)
            now = features(state, action, remaining, episode), advised
            if last:
                book.update(*last, -1 if step else reward, *now, False)
            last, remaining = now, remaining - advised
    book.update(*last, reward, *last, True)
    assert remaining < budget
    np.testing.assert_allclose(teacher.keep()["weights"], book.weights, atol=1e-7)
