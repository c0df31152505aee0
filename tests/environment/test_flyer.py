"""The flyer, tasks that change, and looking ahead."""

import itertools

import numpy as np
import pytest
import textbook_critics as textbook

from tutelage.agents.experts import pilots
from tutelage.environment.simulation import simulate
from tutelage.environment.tasks import TASKS
from tutelage.protocol import rows
from tutelage.protocol.specs import Spec

pytestmark = pytest.mark.xdist_group("flyer")


def task(kind, **settings):
    return TASKS.load(Spec(kind, settings))


def starts(model, dimensions, episode):
    states, stream = np.zeros((500, dimensions)), np.ones(1, np.uint64)
    for state in states:
        model.start(state, stream, episode)
    return states


@pytest.mark.parametrize("change", ["none", "wind", "pillar", "wall"])
def test_the_flyer_moves_by_its_equations_and_changes_on_time(change):
    flyer = task("flyer", change=change, change_at=5)
    model, world, random = flyer.model(), flyer.world(), np.random.default_rng(0)
    outcomes, changed = set(), False
    for before in random.uniform(world.low, world.high, (1500, 7)):
        before[6], action = random.choice([1, 2, 3, 400]), int(random.integers(7))
        after = {episode: before.copy() for episode in (4, 5)}
        for episode, state in after.items():
            reward, terminated, success = model.move(state, action, episode)
            moved, used, arrived = textbook.flyer(before, action, change * (episode == 5))
            np.testing.assert_allclose(state, moved, atol=1e-12)
            assert (reward, terminated, success) == (-used, arrived or moved[6] == 0, arrived)
            assert (world.low <= state).all() and (state <= world.high).all()
            outcomes.add((terminated, success))
        changed |= (after[4] != after[5]).any()
    assert len(outcomes) == 3
    assert changed == (change != "none")


def test_new_starts_of_the_flyer_are_anywhere_but_near_the_target():
    model = task("flyer", change="new-starts", change_at=5).model()
    assert (starts(model, 7, 4) == [1, 1, 2, 0, 0, 0, 400]).all()
    new = starts(model, 7, 5)
    assert 3 <= np.hypot(new[:, 0] - 8, new[:, 1] - 8).min() < 3.1
    np.testing.assert_allclose(new.min(0), [0, 0, 1, 0, 0, 0, 400], atol=0.1)
    np.testing.assert_allclose(new.max(0), [10, 10, 3, 0, 0, 0, 400], atol=0.1)


@pytest.mark.parametrize(("change", "back"), [("wind", -0.0014), ("weak-engine", -0.0006)])
def test_the_car_changes_on_time(change, back):
    model = task("mountain-car", change=change, change_at=5).model()
    for episode, pushes in ((4, [-0.001, 0.001]), (5, [back, 0.0006])):
        for action, expected in zip((0, 2), pushes, strict=True):
            model.move(state := np.array([-np.pi / 6, 0]), action, episode)  # on level ground
            assert state[1] == pytest.approx(expected)


def test_new_starts_of_the_car_have_any_place_and_some_speed():
    model = task("mountain-car", change="new-starts", change_at=5).model()
    assert (starts(model, 2, 4) == [-0.5, 0]).all()
    new = starts(model, 2, 5)
    np.testing.assert_allclose([new.min(0), new.max(0)], [[-1.1, -0.03], [0.3, 0.03]], rtol=0.05)


@pytest.mark.parametrize(("change_at", "at_first"), [(5, "none"), (0, "wind")])
def test_a_task_knows_what_it_is_at_first(change_at, at_first):
    assert task("flyer", change="wind", change_at=change_at).at_first().change == at_first


def fly(pilot, flyer, look_ahead, episode=0):
    """Every observation of one episode, and the action that followed each."""
    simulation, seen = simulate(flyer.model(), flyer.world(), [0], look_ahead), []
    observation = np.zeros(1, rows.observation(flyer.world(), look_ahead))
    observation["episode"], actions = episode, np.zeros(1, np.int32)
    while not observation["terminated"]:
        observation["step"] = len(seen)
        simulation.advance(observation, actions)
        actions[:] = pilot(observation["state"])
        seen.append((observation[0].copy(), actions[0]))
    return seen


@pytest.mark.parametrize(("pilot", "cost"), [(pilots.straight, 60), (pilots.detour, 130)])
def test_the_pilots_arrive(pilot, cost):
    last, _ = fly(pilot, task("flyer"), False)[-1]
    assert last.success
    assert 400 - last.state[6] == pytest.approx(cost, rel=0.1)


@pytest.mark.parametrize(("episode", "arrives"), [(4, True), (5, False)])
def test_looking_ahead_foretells_the_current_dynamics_and_changes_nothing(episode, arrives):
    flyer = task("flyer", change="wall", change_at=5)
    looking, blind = (fly(pilots.straight, flyer, look, episode) for look in (True, False))
    assert [seen.state.tolist() for seen, _ in looking] == [s.state.tolist() for s, _ in blind]
    assert looking[-1][0].success == arrives
    for (seen, action), (then, _) in itertools.pairwise(looking):
        assert (seen.successors[action] == then.state).all()
        assert seen.goals[action] == then.success
