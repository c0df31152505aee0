import numpy as np
import pytest
import textbook

from tutelage.environment.tasks import TASKS
from tutelage.protocol.specs import Spec


@pytest.mark.parametrize(
    ("kind", "goal", "last_reward"), [("mountain-car", 0.5, -1), ("mountain-car-printed", 0.6, 0)]
)
def test_the_car_moves_by_its_equations(kind, goal, last_reward):
    car = TASKS.load(Spec(kind)).model()
    random = np.random.default_rng(0)
    arrivals = 0
    for before in random.uniform([-1.2, -0.07], [goal, 0.07], (2000, 2)):
        state, action = before.copy(), int(random.integers(3))
        reward, terminated, _ = car.move(state, action, 0)
        np.testing.assert_allclose(state, textbook.mountain_car(*before, action, goal == 0.6))
        assert terminated == (state[0] >= goal)
        assert reward == (last_reward if terminated else -1)
        arrivals += terminated
    assert arrivals > 5
