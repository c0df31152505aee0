"""Environments and experts with the habits that people's own have. Tests copy this file."""

import itertools
import os
import random
import subprocess
import threading
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

HERE = Path(__file__).parent


class Ladder(gymnasium.Env):
    """Action 1 climbs a rung and 0 descends one. A step costs 1, and the top is 6 rungs up."""

    def __init__(self, top=6):
        self.top = top
        self.action_space, self.observation_space = spaces.Discrete(2), spaces.Discrete(top + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return self.shown(), {}

    def step(self, action):
        self.rung = max(self.rung + (1 if action and not self.slips() else -1), 0)
        return self.shown(), self.reward(), self.rung == self.top, False, {}

    def shown(self):
        return self.rung

    def slips(self):
        return False

    def reward(self):
        return -1.0


class Slippery(Ladder):
    GENERATOR = np.random.default_rng(0)

    def __init__(self, source):
        super().__init__()
        self.source, self.unseeded = source, np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        assert 0 <= seed < 2**31
        self.legacy = np.random.RandomState(seed)
        return super().reset(seed=seed)

    def slips(self):
        if self.source == "torch":
            import torch

            return torch.rand(1).item() < 0.2
        draws = {
            "random": random.random,
            "numpy": np.random.rand,
            "module": self.GENERATOR.random,
            "unseeded": self.unseeded.random,
            "legacy": self.legacy.rand,
        }
        return draws[self.source]() < 0.2


class OnePrize(Ladder):
    """All its instances share a prize, which lies further up than random play gets."""

    STATE: ClassVar = {"taken": False}

    def __init__(self):
        super().__init__(top=60)

    def reset(self, *, seed=None, options=None):
        self.STATE["taken"] = False
        return super().reset(seed=seed)

    def reward(self):
        if self.rung != 50 or self.STATE["taken"]:
            return 0.0
        self.STATE["taken"] = True
        return 100.0


class CountsItsSteps(Ladder):
    steps = 0

    def reward(self):
        CountsItsSteps.steps += 1
        return -1.0


class SavesItsToll(Ladder):
    def reward(self):
        if not Path("toll.txt").exists():
            Path("toll.txt").write_text("1")
        return -float(Path("toll.txt").read_text() or 1)


class MayHaveAToll(Ladder):
    def reward(self):
        return -float(Path("toll.txt").read_text()) if Path("toll.txt").exists() else -1.0


class DrawsAtTheTop(Ladder):
    """Random play never gets as far as its one draw."""

    def __init__(self):
        super().__init__(top=40)

    def reward(self):
        return -np.random.rand() if self.rung == self.top else -1.0


class OneSimulator(Ladder):
    def __setattr__(self, name, value):
        (setattr(OneSimulator, name, value) if name == "rung" else super().__setattr__(name, value))


class OneBuffer(Ladder):
    BUFFER = np.zeros(1)

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 6, (1,), np.float64)

    def shown(self):
        self.BUFFER[0] = self.rung
        return self.BUFFER


class OnlyOne(Ladder):
    """As with a simulator that holds a port."""

    made = False

    def __init__(self):
        super().__init__()
        assert not OnlyOne.made, "there is one already"
        OnlyOne.made = True


class Ageing(Ladder):
    """Each step costs more than the one before, whatever the episode."""

    def __init__(self, uncopyable=False):
        super().__init__()
        self.age, self.lock = 0, threading.Lock() if uncopyable else None

    def reward(self):
        self.age += 1
        return -float(self.age)


class Grid(Ladder):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (5, 5), np.uint8)

    def shown(self):
        return np.full((5, 5), self.rung, np.uint8)


class Pair(Ladder):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Tuple([spaces.Discrete(7), spaces.Discrete(2)])

    def shown(self):
        return self.rung, 1


class Wide(Ladder):
    def __init__(self):
        super().__init__(top=10**6)
        self.observation_space = spaces.Box(0, 10**6, (256,), np.float64)

    def shown(self):
        return np.full(256, float(self.rung))


class Typed(Ladder):
    def __init__(self, goal, costs, scale):
        super().__init__(top=goal[1])
        assert (goal, type(scale)) == ((0, 4), np.float32)
        self.costs = costs

    def reward(self):
        return self.costs.get(self.rung, -1.0)


class Tolled(Ladder):
    """Reads its file at every step, and writes a log that it reads too."""

    def __init__(self, file="toll.txt"):
        super().__init__()
        self.file = file
        with Path("visits.log").open("a") as log:
            log.write(".")
        Path("visits.log").read_text()

    def reward(self):
        return -float(Path(self.file).read_text())


class Levels(Ladder):
    def reward(self):
        return -float(len(list((HERE / "levels").iterdir())))


class Endless(Ladder):
    """Nothing ends it, unless it has a limit inside."""

    def __init__(self, limit=None):
        super().__init__(top=10**5)
        self.limit, self.observation_space = limit, spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return 0, -1.0, False, self.steps == self.limit, {}


class Faulty(Ladder):
    """It goes wrong at a rung that random play reaches, or at one that only an expert does."""

    def __init__(self, fault, at):
        super().__init__(top=40)
        self.fault, self.at = fault, at

    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        if state != self.at:
            return state, reward, terminated, truncated, info
        if self.fault == "raises":
            return {}["gear"]
        if self.fault == "crashes":
            os.abort()
        return {
            "nan": (state, float("nan"), False, False, {}),
            "vector": (state, np.array([1.0, 2.0]), False, False, {}),
            "info": (state, reward, False, False, None),
            "outside": (99, reward, False, False, {}),
            "old": (state, reward, False, {}),
        }[self.fault]


class Saying(Ladder):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"is_success": True} if outcome[2] else {}


class Paying(Ladder):
    def reward(self):
        return 50.0 if self.rung == self.top else 0.01


class Slow(Ladder):
    def __init__(self, to_make=0.0, to_step=0.0):
        super().__init__()
        time.sleep(to_make)
        self.to_step = to_step

    def slips(self):
        time.sleep(self.to_step)
        return False


class Counted(Ladder):
    """Notes each step, and how many of it there are in the process."""

    alive = 0

    def __init__(self):
        super().__init__()
        Counted.alive += 1

    def close(self):
        Counted.alive -= 1

    def reward(self):
        with (HERE / "steps.log").open("a") as log:
            print(Counted.alive, file=log)
        return -1.0


class Littering(Ladder):
    def __init__(self):
        super().__init__()
        threading.Thread(target=time.sleep, args=(1000,)).start()
        subprocess.Popen(["sleep", "1000"], start_new_session=True)


class Gated(Ladder):
    """Four actions, of which one climbs and one descends. The others are never allowed."""

    def __init__(self, forgets_at=None):
        super().__init__()
        self.action_space, self.forgets_at = spaces.Discrete(4), forgets_at

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        assert self.info()["action_mask"][action]
        *outcome, _ = super().step(action % 2)
        return *outcome, {} if outcome[2] or self.rung == self.forgets_at else self.info()

    def info(self):
        return {"action_mask": np.roll([1, 1, 0, 0], 2 * self.rung).astype(np.int8)}


class Scene(Ladder):
    """A bit of everything, with text."""

    def __init__(self, side=20, spoilt=None):
        super().__init__()
        self.side, self.spoilt = side, spoilt
        self.observation_space = spaces.Dict(
            picture=spaces.Box(0, 255, (2, side, side), np.uint8),
            note=spaces.Text(20),
            rest=spaces.Tuple([spaces.Discrete(7), spaces.Box(-np.inf, np.inf, (2,), np.float32)]),
        )

    def shown(self):
        picture = np.zeros((2, self.side, self.side), np.uint8)
        picture[:, self.rung] = 200
        scene = {"picture": picture, "note": "climb", "rest": (self.rung, np.float32([0.1, 7]))}
        return scene | ({"picture": self.spoilt} if self.spoilt and self.rung == 2 else {})


class Named(Ladder):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(rung=spaces.Discrete(7), flags=spaces.MultiBinary(2))

    def shown(self):
        return {"rung": self.rung, "flags": np.int8([0, 1])}


for kind in Ladder.__subclasses__():
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=50)
gymnasium.register("Ladder-v0", Ladder, max_episode_steps=50)
gymnasium.register("Strict-v0", Ladder, max_episode_steps=50, reward_threshold=-3)
gymnasium.register("Unlimited-v0", Endless)
gymnasium.register("Long-v0", Wide, max_episode_steps=1000)
gymnasium.register("Wrapped-v0", lambda: gymnasium.wrappers.TimeLimit(Endless(), 650))
gymnasium.register(
    "Normalised-v0", lambda: gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
)


def climb(state):
    return 1


def climb_gated(state, mask):
    return 1 if mask[1] else 3


def prefers_the_forbidden(state):
    return np.roll([0.0, 1.0, 5.0, 5.0], 2 * state)


def from_scene(scene):
    assert set(scene) == {"picture", "rest"}
    rung, pair = scene["rest"]
    assert (scene["picture"].dtype, type(rung), pair.dtype) == (np.uint8, int, np.float32)
    assert scene["picture"][1, rung, 0] == 200
    return [0.0, 1.0 + rung]


def descend(state):
    return 0


_VALUES = np.zeros(2)


def fills_one_array(state):
    _VALUES[:] = state, 2.5
    return _VALUES


def from_grid(state):
    assert (state.shape, state.dtype) == ((5, 5), np.uint8)
    return 1


def from_grids(states):
    assert (states.shape[1:], states.dtype) == ((5, 5), np.uint8)
    return np.ones(len(states), int)


def from_pair(state):
    return {(rung, 1): 1 for rung in range(7)}[state]


def transposed(states):
    return np.stack([np.zeros(len(states)), np.ones(len(states))])


def flattened(states):
    return np.tile([0.0, 1.0], len(states))


def dithers(state):
    return int(np.random.rand() < 0.8)


_CALLS = itertools.count()


def tires(state):
    return int(next(_CALLS) % 3 > 0)


_VISITS = 0


def tires_high_up(state):
    global _VISITS
    _VISITS += state == 59
    return int(state != 59 or _VISITS != 2)


_CHANCE = np.random.default_rng(1)


def wavers(state):
    return int(_CHANCE.random() < 0.8)


def raises_high_up(state):
    return 1 if state < 30 else [][0]


def counted(state):
    with (HERE / "calls.log").open("a") as log:
        log.write(".")
    return 1


def from_file(state):
    low, high = map(float, (HERE / "values.txt").read_text().split())
    return [low, high * (1 + state)]


def slow(state):
    time.sleep(0.3)
    return 1
