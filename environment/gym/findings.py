"""What a survey found out about an environment, and the defaults that follow from it."""

import math
from typing import Any, Literal

from ...protocol.specs import Value
from ...protocol.world import StateForm, World

SMALL_IMAGE = 1600  # numbers
REPLAY_BYTES = 2**29  # of images, for one session

Evaluation = Literal["second", "copy", "fork", "same"]
"""Where a student is evaluated: on a second environment, on a deep copy of the one that it trains
on, on that one in a fork of the process, or on that very one."""


class Findings(Value, frozen=True, kw_only=True):
    actions: int
    first_action: int
    form: StateForm
    low: list[float]
    high: list[float]
    discrete: bool
    usual_reward: float  # the median step's
    worst_step: float | None  # the lowest reward of a step that did not terminate
    good_reward: float | None  # at which it counts as solved
    own_limit: int | None  # its time limit, if that can be read off it
    step_cap: int
    horizon: int  # how long an episode is expected to be at most
    size: int  # bytes of one environment
    uses_torch: bool = False
    counters: tuple[str, ...] = ()  # variables of its modules that change, and change no play

    isolated: bool = False  # each session needs a process of its own
    repeats: bool = True  # a seed gives the same episodes every time
    evaluation: Evaluation | None = "second"  # None if every way would change the training
    interruption: Evaluation | None = "second"  # the same, in the middle of an episode
    registered_limit: int | None = None
    left_out: tuple[str, ...] = ()  # parts of its observations that are text
    renders: bool = False
    action_names: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()  # of random play: for each number of a vector, or else each part
    spread: tuple[float, ...] = ()
    reward_sizes: tuple[float, float] = (1.0, 1.0)  # the median and the largest, unsigned

    def way_to_evaluate(self, in_steps: bool) -> Evaluation | None:
        return self.interruption if in_steps else self.evaluation


def suited_defaults(world: World, found: Findings) -> dict[str, dict[str, Any]]:
    """Rules of thumb, the same for every environment."""
    usual, largest = found.reward_sizes
    # Steady rewards come to a tenth, and rare ones to 1.
    scale = min(0.1 / usual, 10 / largest) if usual else 1 / (largest or 1)
    network: dict[str, Any] = {
        "centre": [float(f"{number:.4g}") for number in found.centre],
        "spread": [float(f"{number:.4g}") for number in found.spread],
        "reward_scale": float(f"{scale:.1g}"),
    }
    if not world.is_vector:
        network |= {"hidden": [64], "batch_size": 32, "train_every": 4}
        network |= {"imitation_rate": 0.003, "imitation_decay": 0.002}
        network |= {"filters": 8 if world.dimensions < SMALL_IMAGE else 16}
        network |= {"buffer_size": min(100_000, max(REPLAY_BYTES // world.own_form.nbytes, 100))}
        return {
            "experiment": {"steps": 100_000},
            "student.dqn": network,
            "teacher.sarsa": {"reward": "task"},
            "beginner": {"kind": "dqn"},
            "expert": {"kind": "learned"},
            "expert.learned": {"learners": 2, "steps": 500_000},
        }
    if found.usual_reward < 0:  # as in the paper: start at half of the worst return
        gamma, start = 1.0, found.usual_reward * min(found.horizon, world.step_cap) / 2
    else:  # an endless episode needs a discount, and a hopeful start to explore
        gamma, start = 0.99, max(found.usual_reward / 0.01, 1.0)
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
        "student.dqn": network,
        "student.sarsa": student,
        "student.q-learning": student,
        "teacher.sarsa": {"reward": "task"},
        "expert": {"kind": "learned"},
        "expert.learned": {"learners": 4, "episodes": 20 * episodes, "student": learner},
    }
