"""What `run_learner` costs a Stable-Baselines3 DQN, against the same model on a plain environment.

python benchmarks/own_learner.py [STEPS [ROUNDS]]
"""

import statistics
import sys
import tempfile
import time
from contextlib import suppress

import gymnasium
from ceilings import on_one_core

from tutelage.agents.own import SessionOver
from tutelage.orchestrator import Experiment, run

SETTINGS = {
    "its defaults": {},
    "batch 64, an update every 2 steps": {"batch_size": 64, "train_freq": 2},
}


def seconds_to_learn(env, steps, settings, callback=None):
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model, start = DQN("MlpPolicy", env, seed=0, buffer_size=steps, **settings), time.perf_counter()
    with suppress(SessionOver):
        model.learn(steps, callback)
    return time.perf_counter() - start


def train(env, session):
    from tutelage.agents.own.stable_baselines import TakenActions

    session.log(seconds=seconds_to_learn(env, session.steps, session.options, TakenActions()))


def share_of_own_speed(steps, settings):
    keys = {"task": "gym:CartPole-v1", "sessions": 1, "evaluate_every": 0, "teacher": "early"}
    student = {"kind": train, "options": settings}
    experiment = Experiment(steps=steps, student=student, expert=lambda s: int(s[3] > 0), **keys)
    with tempfile.TemporaryDirectory() as folder:
        taught = run(experiment, folder, workers=1, report=False).measures["value"].item()
    with on_one_core():
        return seconds_to_learn(gymnasium.make("CartPole-v1"), steps, settings) / taught


if __name__ == "__main__":
    steps, rounds = map(int, [*sys.argv[1:], *["10000", "3"][len(sys.argv) - 1 :]])
    for name, settings in SETTINGS.items():
        shares = sorted(share_of_own_speed(steps, settings) for _ in range(rounds))
        spread = f"{shares[0]:.2f} to {shares[-1]:.2f}"
        print(f"With {name}: {statistics.median(shares):.2f} ({spread}) of its speed (target 0.75)")
