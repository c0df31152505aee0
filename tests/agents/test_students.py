"""The tiled students against the textbook."""

import numpy as np
import pytest
import textbook
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WORLD, begin_for, lead

from tutelage.agents.students import make_student
from tutelage.agents.tiles import lay_tiles, random_offsets


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["sarsa", "q-learning"]),
    traces=st.sampled_from(["accumulating", "replacing"]),
    gamma=st.sampled_from([1.0, 0.95]),
    decay=st.sampled_from([0.0, 0.5, 0.9, 0.97]),
)
def test_lazy_traces_agree_with_the_textbook_update(seed, kind, traces, gamma, decay):
    own = {"traces": traces, "gamma": gamma, "lambda": decay, "alpha": 0.03, "initial_q": -5.0}
    student, keep = make_student(begin_for(kind, own))
    offsets = keep()["offsets"][0]
    book = textbook.TD(
        8 * 17 * 17, 3, 0.03 / 8, gamma, decay, -5.0, kind == "q-learning", traces == "replacing"
    )
    random = np.random.default_rng(seed)
    start = random.normal(0, 0.1, book.weights.shape)  # no ties for rounding to decide
    book.weights[:] = student.td.weights.cells["base"][0, student.tiles.by_grid(8)] = start
    for length, terminates in ((700, False), (40, True), (200, True)):
        state, last = random.uniform(-1, 1, 2), None
        for step in range(length + 1):
            state = np.clip(state + random.normal(0, 0.06, 2), -1.1, 1.1)
            tiles = textbook.active_tiles(state, WORLD, offsets, 16)
            greedy = random.random() < 0.9  # mostly, so that Watkins's traces last
            action = book.q(tiles).argmax() if greedy else random.integers(3)
            reward, ends = random.normal(-1, 1), step == length
            flags = {"terminated": ends and terminates, "truncated": ends and not terminates}
            lead(student, action, step=step, state=state, reward=reward, **flags)
            if last:
                book.update(*last, reward, tiles, action, flags["terminated"])
            last = tiles, action
        book.end_episode()
    assert np.abs(book.weights - start).max() > 0.01
    np.testing.assert_allclose(keep()["weights"][0] + 5 / 8, book.weights, atol=1e-5)


def test_an_evaluated_student_neither_learns_nor_explores():
    student, keep = make_student(begin_for("sarsa", {"epsilon": 1.0}))
    before = keep()["weights"]
    steps = {lead(student, -1, step=step, reward=-1, evaluating=1)[1] for step in range(30)}
    assert steps == {0}
    np.testing.assert_array_equal(keep()["weights"], before)


@pytest.mark.parametrize("most", [10**6, 500])
def test_near_states_share_tiles_and_far_ones_do_not(most):
    tiles = lay_tiles([0] * 4, [1] * 4, [8] * 4, 8, most)
    assert tiles.hashed == (most == 500)

    def active(*state):
        found = np.zeros(8, np.uint32)
        tiles.locate(np.array(state), random_offsets(0, 4, 8), found)
        assert found.max() < tiles.size
        return found

    assert (active(0.5, 0.5, 0.5, 0.5) == active(0.51, 0.5, 0.5, 0.5)).sum() >= 5
    assert (active(0.5, 0.5, 0.5, 0.5) == active(0.8, 0.5, 0.5, 0.5)).sum() == 0
    assert (active(9.0, -9.0, 1.0, 0.0) == active(1.0, 0.0, 1.0, 0.0)).all()
