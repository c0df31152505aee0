"""Looks a Gymnasium environment over, by its spaces and by random play, to find what suits it."""

import math
import tracemalloc
from collections.abc import Callable
from contextlib import closing
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ...protocol.errors import BadInput
from ...protocol.specs import World
from ...protocol.support.arrays import Array

Environment = gymnasium.Env[Any, Any]

STEPS = 2000
MAX_ACTIONS, MAX_DIMENSIONS = 1000, 256
UNBOUNDED = 1e9  # some environments write "no bound" as the largest float


class Survey(NamedTuple):
    actions: int
    low: list[float]
    high: list[float]
    discrete: bool
    usual_reward: float  # the median step's
    worst_step: float  # the lowest reward of a step that did not terminate
    endings: tuple[float, float]  # the lowest and the highest of one that did
    size: int  # bytes of one environment

    @property
    def success(self) -> Literal["terminating", "arriving", "surviving", "rewarded"]:
        """Where steps cost, the aim is to end, but not in a pit; where they pay, to last."""
        lowest, highest = self.endings
        if self.usual_reward > 0:
            return "surviving"
        if self.usual_reward == 0 or lowest < 0 < highest:
            return "rewarded"
        return "arriving" if lowest < self.worst_step else "terminating"


def survey(make: Callable[[], Environment], name: str) -> Survey:
    try:
        with closing(make()) as environment:
            actions = environment.action_space
            if not (isinstance(actions, spaces.Discrete) and 2 <= actions.n <= MAX_ACTIONS):
                raise BadInput(f"actions must be Discrete, from 2 to {MAX_ACTIONS}, not {actions}")
            low, high, discrete = _bounds(environment.observation_space)
            states, rewards, ends = _play_randomly(environment)
        size = _size(make)
    except Exception as error:
        raise BadInput(
            f"task gym:{name}: {str(error).splitlines()[0] if str(error) else repr(error)}"
        ) from error
    # An open side ends a quarter of the range that was seen beyond the furthest state.
    slack = np.ptp(states, axis=0) / 4
    low = np.where(low > -UNBOUNDED, low, states.min(0) - slack)
    high = np.where(high < UNBOUNDED, high, states.max(0) + slack)
    return Survey(
        int(actions.n),
        low.tolist(),
        high.tolist(),
        discrete,
        usual_reward=float(np.median(rewards)),
        worst_step=min(rewards[~ends], default=-math.inf),
        endings=(min(rewards[ends], default=math.inf), max(rewards[ends], default=-math.inf)),
        size=size,
    )


def suited_defaults(world: World, usual_reward: float) -> dict[str, dict[str, Any]]:
    """Rules of thumb, the same for every environment."""
    if usual_reward < 0:  # as in the paper: start at half of the worst return
        gamma, start = 1.0, usual_reward * world.step_cap / 2
    else:  # an endless episode needs a discount, and a hopeful start to explore
        gamma, start = 0.99, max(usual_reward / 0.01, 1.0)
    student = {"gamma": gamma, "initial_q": start, "margin": abs(start) / 5, "traces": "replacing"}
    student |= {"alpha": 0.3, "patience": 4.0}  # larger steps jostle a margin more
    if world.discrete:
        states = math.prod(int(span) + 1 for span in world.span)
        student |= {"lambda": 0.5, "tilings": 1, "most_tiles": min(states, 2**20)}
        episodes = min(max(states, 100), 2000)
    else:
        student |= {"segments": max(round(18 / world.dimensions**0.9), 2)}
        episodes = 100
    # A hopeful start is slower, but leaves an expert that knows more than one route.
    learner = {"initial_q": max(start, 0.0), "alpha": 0.2}
    return {
        "experiment": {"episodes": episodes},
        "student.sarsa": student,
        "student.q-learning": student,
        "teacher.sarsa": {"reward": "task"},
        "expert": {"kind": "learned"},
        "expert.learned": {"learners": 4, "episodes": 20 * episodes, "student": learner},
    }


def _bounds(space: spaces.Space[Any]) -> tuple[Array, Array, bool]:
    if isinstance(space, spaces.Box):
        low, high, discrete = space.low, space.high, False
    elif isinstance(space, spaces.MultiBinary):
        low, high, discrete = np.zeros(space.shape), np.ones(space.shape), True
    elif isinstance(space, spaces.MultiDiscrete):
        low, high, discrete = space.start, space.start + space.nvec - 1, True
    else:
        parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
        ranges = [(p.start, p.start + p.n - 1) for p in parts if isinstance(p, spaces.Discrete)]
        if len(ranges) < len(parts):
            raise BadInput(
                "observations must be Discrete, a Tuple of those, MultiDiscrete, MultiBinary or "
                f"a Box, not {type(space).__name__}: wrap the environment in FlattenObservation"
            )
        (low, high), discrete = np.transpose(ranges), True
    if low.size > MAX_DIMENSIONS:
        raise BadInput(f"observations have {low.size:,} numbers: the limit is {MAX_DIMENSIONS}")
    return low.astype(float).ravel(), high.astype(float).ravel(), discrete


def _play_randomly(environment: Environment) -> tuple[Array, Array, Array]:
    """Each step's state and reward, and whether it terminated."""
    environment.action_space.seed(0)
    environment.reset(seed=0)
    states, rewards, ends = [], [], []
    for _ in range(STEPS):
        state, reward, terminated, truncated, _ = environment.step(
            environment.action_space.sample()
        )
        states.append(np.array(state, float).ravel())
        rewards.append(float(reward))
        ends.append(bool(terminated))
        if terminated or truncated:
            environment.reset()
    return np.array(states), np.array(rewards), np.array(ends)


def _size(make: Callable[[], Environment]) -> int:
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    before, _ = tracemalloc.get_traced_memory()
    with closing(make()):
        after, _ = tracemalloc.get_traced_memory()
    if not tracing:
        tracemalloc.stop()
    return max(after - before, 0)
