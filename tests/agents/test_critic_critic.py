"""The critic-critic student, driven by hand on tiny tasks."""

import math
import tracemalloc

import numpy as np
import pytest
import textbook_critics as textbook
from support import WORLD, begin_for, one_row

from tutelage.agents.students import STUDENTS, make_student
from tutelage.agents.students.critic_critic import coarse
from tutelage.protocol import rows
from tutelage.protocol.errors import Fault
from tutelage.protocol.specs import Spec
from tutelage.protocol.world import World

# Two dimensions and three actions, as the car has, so that its kernels serve here too.
YARD = World(actions=3, low=[-8.0, -8.0], high=[8.0, 8.0], discrete=False, step_cap=30)
LEFT, STAY, RIGHT = range(3)
pytestmark = pytest.mark.xdist_group("critic-critic")


def built(budget=0, **settings):
    settings = {"cell": [1.0, 1.0]} | settings
    return make_student(begin_for("critic-critic", settings, YARD, budget, episodes=100))


def corridor(state):
    """Places 0 to 3 in a row."""
    return [(max(state[0] + move, 0), 0) for move in (-1, 0, 1)]


def at_end(state):
    return state[0] == 3


def play(student, state=(1, 0), reachable=corridor, is_goal=at_end, advice=(), **seen):
    """One episode, with `advice` for its first steps. Returns the states that it went through."""
    path, advice = [state], list(advice)
    announcement, step = one_row(rows.ANNOUNCEMENT), one_row(rows.STEP)
    while True:
        successors, steps, arrived = reachable(state), len(path) - 1, is_goal(state)
        ending = {"terminated": arrived, "success": arrived, "truncated": steps == YARD.step_cap}
        ahead = {"successors": successors, "goals": [is_goal(s) for s in successors]}
        fields = {"step": steps, "state": state, "reward": -min(steps, 1)} | ending | ahead | seen
        observation = one_row(rows.observation(WORLD, True), **fields)
        if advice:
            student.announce(observation, announcement)
            student.follow(observation, one_row(rows.ADVICE, action=advice.pop(0), worse=-1), step)
        else:
            student.act(observation, step)
        if any(ending.values()):
            return path
        path.append(state := successors[step[0].action])


def confidences(kept):
    return dict(zip(map(tuple, kept["cell_centres"].tolist()), kept["confidences"], strict=True))


def test_one_episode_of_algorithm_1_worked_by_hand():
    """The values mislead: V is 1, 0.4 and 0.16 at places 0, 1 and 2, and the goal is at 3.

    at   T(0)    T(1)   T(2)   goes to   whose C falls to (α = 0.5)
    1    .5      .2     .08    0         .25
    0    .25     .2            0         .125
    0    .125    .2            1         .25
    1    .125    .1     .08    0         .0625
    0    .0625   .1            1         .125
    1    .0625   .05    .08    2         .25
    2    the goal wins         3         .25

    ET has four states, so each C becomes C / 0.5 + 1/4.
    """
    student, keep = built(form="printed", alpha=0.5, tau=1.0)
    network = student.coarse.lanes[0]
    for name in textbook.WEIGHTS:
        network[name] = 0
    # One unit, too weakly driven to bend, makes J = -ln(0.4) × place. An input is place / 4.
    network["hidden_weights"][0, 0], network["output_weights"][0] = 4e-4, -100 * math.log(0.4)

    assert [place for place, _ in play(student)] == [1, 0, 0, 1, 0, 1, 2, 3]
    assert confidences(keep()) == {(0, 0): 0.375, (1, 0): 0.5, (2, 0): 0.75, (3, 0): 0.75}


@pytest.mark.parametrize("seed", range(6))
def test_many_episodes_agree_with_algorithm_1_as_printed(seed):
    random = np.random.default_rng(seed)
    moves = random.normal(0.3, 1, (3, 2))
    alpha = (0.9, 0.5, 0.1)[seed % 3]
    student, keep = built(form="printed", alpha=alpha, tau=20.0, cell=[1.0, 2.0])
    student.coarse.lanes["output_weights"] = random.normal(0, 0.1, 16)
    network = textbook.Network(keep())
    book = textbook.Algorithm1(
        lambda state: np.exp(-network.cost(np.divide(state, 4)) / 20),
        lambda state: (round(state[0]), 2 * round(state[1] / 2)),
        alpha,
    )

    def reachable(state):
        return [tuple((np.add(state, move) + 8) % 16 - 8) for move in moves]

    def is_goal(state):
        return state[0] > 6

    def only_one_goal(state):
        """Or chance would choose between them."""
        successors = reachable(state)
        goal = next(filter(is_goal, successors), None)
        return [goal if is_goal(successor) else successor for successor in successors]

    outcomes = set()
    for episode, start in enumerate(random.uniform(-8, 5, (25, 2))):
        task = (only_one_goal, is_goal) if episode % 5 else (reachable, lambda state: False)
        path = play(student, tuple(start), *task)
        assert path == book.episode(tuple(start), *task, YARD.step_cap)
        outcomes.add(task[1](path[-1]))
    assert outcomes == {True, False}
    assert confidences(keep()) == pytest.approx(dict(book.confidence))


@pytest.mark.parametrize(("success", "decay"), [(True, 0.8), (False, 0.8), (True, 0), (False, 1)])
def test_targets_are_the_lambda_returns(success, decay):
    student, keep = built(failure_cost=1000.0, **{"lambda": decay})
    random = np.random.default_rng(0)
    moments = student.memory.tape[0, :12]
    moments["point"], moments["cost"] = random.uniform(-2, 2, (12, 2)), random.uniform(0, 3, 12)
    count = student.coarse.add_returns(0, moments, success, 0)
    points, costs = moments["point"], moments["cost"][1:]
    returns = textbook.Network(keep()).returns(points, costs, success, decay, 1000)
    np.testing.assert_allclose(student.coarse.samples["target"][:count][::-1], returns, atol=0.02)
    np.testing.assert_array_equal(student.coarse.samples["point"][:count][::-1], points[:count])


def test_a_sample_moves_the_weights_down_the_gradient():
    student, keep = built()
    book = textbook.Network(keep())
    student.coarse.samples[0] = ([0.5, -1.25], 300)
    student.coarse.descend(0, 0.02, np.zeros(1, np.uint64), 1)
    book.descend(np.array([0.5, -1.25]), 300, 0.02)
    for name, weights in zip(textbook.WEIGHTS, book.weights, strict=True):
        np.testing.assert_allclose(keep()[name][0], weights, atol=2e-5)


def test_our_tanh_is_as_close_as_it_says():
    assert max(abs(coarse.tanh(x) - math.tanh(x)) for x in np.linspace(-30, 30, 6001)) < 1e-4


@pytest.mark.parametrize(
    ("advice", "examples", "own"),
    [([LEFT, RIGHT, RIGHT, RIGHT], 1, 0), ([STAY] * 30, 0, 0), ([RIGHT], 0, 1), ([], 0, 1)],
    ids=["led to the goal", "led to failure", "partly led", "not led"],
)
def test_only_a_wholly_led_success_is_an_example(advice, examples, own):
    student, keep = built(budget=30, form="printed")
    before = keep()["output_weights"]
    play(student, advice=advice)
    assert keep()["examples"] == [examples]
    assert (keep()["output_weights"] != before).any() == bool(examples)
    assert bool(confidences(keep())) == bool(own)


def test_an_example_teaches_its_costs_at_once():
    student, keep = built(budget=3, pessimism=0.0)
    play(student, (0, 0), advice=[RIGHT] * 3)
    costs = textbook.Network(keep()).cost(np.array([[place / 4, 0] for place in range(4)]))
    np.testing.assert_allclose(costs, [3, 2, 1, 0], atol=0.1)


def test_there_is_room_for_a_whole_budget_of_one_step_examples():
    student, keep = built(budget=40, samples=100)
    for _ in range(40):
        play(student, (2, 0), advice=[RIGHT])
    assert keep()["examples"] == [40]
    assert student.memory.episodes["end"].max() == student.memory.tape.shape[1]


@pytest.mark.parametrize("form", ["printed", "incremental"])
def test_only_the_incremental_form_learns_values_from_its_own_episodes(form):
    student, keep = built(form=form)
    before = keep()["output_weights"]
    play(student)
    assert (keep()["output_weights"] != before).any() == (form == "incremental")


def test_without_the_fine_critic_no_confidence_changes():
    student, keep = built(fine_critic=False)
    play(student)
    assert not confidences(keep())


def test_a_full_table_forgets_the_cells_longest_unvisited():
    student, keep = built(form="printed", most_cells=32, cell=[0.1, 0.1])
    for row in range(-5, 5):
        play(student, (0, row), lambda state: [(state[0] + 0.25, state[1])] * 3)
    rows_kept = [round(row) for _, row in confidences(keep())]
    assert [rows_kept.count(row) for row in (1, 2, 3, 4)] == [0, 8, 12, 12]


def test_an_evaluation_changes_nothing_but_the_intended_action():
    student, _ = built(budget=3, epsilon=0.5)
    play(student, advice=[RIGHT] * 2)
    play(student)

    def everything():
        student.lanes["intended"] = 0
        arrays = [*student.fine, *student.memory, student.lanes]
        return [a.tobytes() for a in arrays + [student.coarse.lanes[w] for w in textbook.WEIGHTS]]

    before = everything()
    assert len({tuple(play(student, (0, 0), evaluating=1)) for _ in range(5)}) == 1
    assert everything() == before


def test_a_positive_reward_is_refused():
    with pytest.raises(Fault, match="no positive reward"):
        play(built().role, reward=1.0)


@pytest.mark.parametrize("budget", [0, 3000])
@pytest.mark.parametrize("settings", [{}, {"cell": [4.0, 0.0], "projection": [1], "hidden": 40}])
def test_bytes_per_lane_covers_what_a_batch_allocates(settings, budget):
    claimed = STUDENTS.load(Spec("critic-critic", settings)).bytes_per_lane(YARD, budget, 0)
    begin = begin_for("critic-critic", settings, YARD, budget, episodes=100, lanes=50)
    make_student(begin)  # imports
    tracemalloc.start()
    make_student(begin)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 * claimed < peak / 50 <= claimed
