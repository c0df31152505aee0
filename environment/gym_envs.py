"""Our Mountain Car as a Gymnasium environment. Importing this module registers it.

gymnasium.make("tutelage.environment.gym_envs:tutelage/MountainCar-v0", start="random")
"""

from typing import Any

import gymnasium
import numpy as np

from ..protocol.specs import Spec
from ..protocol.support.arrays import Array
from .tasks import TASKS


class TaskEnv(gymnasium.Env[Array, np.int64]):
    """Any of our tasks that has a model. Keyword arguments are the task's settings."""

    def __init__(self, kind: str, render_mode: None = None, **settings: Any) -> None:
        task = TASKS.load(Spec(kind, settings), "task")
        model, self.world = task.model(), task.world()
        assert model is not None
        self.model, self.state = model, np.zeros(self.world.dimensions)
        self.episode, self.steps = -1, 0
        self.action_space = gymnasium.spaces.Discrete(self.world.actions)
        low, high = np.array(self.world.low), np.array(self.world.high)
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        stream = self.np_random.integers(2**63, size=1, dtype=np.uint64)
        self.model.start(self.state, stream, self.episode)
        return self.state.copy(), {}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.world.actions:
            raise ValueError(f"{action!r} is not in {self.action_space}")
        reward, terminated, success = self.model.move(self.state, int(action), self.episode)
        self.steps += 1
        truncated = self.steps >= self.world.step_cap and not terminated
        return self.state.copy(), reward, terminated, truncated, {"is_success": success}


for name, kind in (("MountainCar", "mountain-car"), ("PrintedMountainCar", "mountain-car-printed")):
    gymnasium.register(f"tutelage/{name}-v0", f"{__name__}:TaskEnv", kwargs={"kind": kind})
