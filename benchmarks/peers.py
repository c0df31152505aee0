"""Other libraries' DQNs, with the settings of the student `dqn`. Nothing here uses Tutelage."""

import time
from typing import Any

import gymnasium
import numpy as np

DENSE = {"hidden": [64, 64], "batch_size": 64, "train_every": 2}
CONVOLUTIONAL = {"hidden": [64], "filters": 8, "batch_size": 32, "train_every": 4}
LEARNING_RATE, LEARNING_STARTS, TARGET_RATE, N_STEPS = 1e-3, 500, 0.01, 3


def stable_baselines(env: gymnasium.Env[Any, Any], settings: dict[str, Any], seed: int) -> Any:
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    policy = {"net_arch": settings["hidden"]}
    if "filters" in settings:
        policy["features_extractor_class"] = _one_convolution(settings["filters"])
    return DQN(
        "MlpPolicy",
        env,
        learning_rate=LEARNING_RATE,
        buffer_size=100_000,
        learning_starts=LEARNING_STARTS,
        batch_size=settings["batch_size"],
        train_freq=settings["train_every"],
        target_update_interval=settings["train_every"],
        tau=TARGET_RATE,
        n_steps=settings.get("n_steps", 1),
        policy_kwargs=policy,
        seed=seed,
    )


def _one_convolution(filters: int) -> type:
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Convolution(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            down, across, channels = space.shape
            super().__init__(space, (down - 2) * (across - 2) * filters)
            self.layers = nn.Sequential(nn.Conv2d(channels, filters, 3), nn.ReLU(), nn.Flatten())

        def forward(self, images: Any) -> Any:
            return self.layers(images.permute(0, 3, 1, 2))

    return Convolution


def stable_baselines_rate(task: str, settings: dict[str, Any], steps: int) -> float:
    """Steps a second once it has begun to learn, with one-step returns, which are its fastest."""
    if task.startswith("MinAtar/"):
        from minatar.gym import register_envs

        register_envs()
    model = stable_baselines(gymnasium.make(task), settings, seed=0).learn(2 * LEARNING_STARTS)
    start = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


def rejax_rate(seeds: int, steps: int) -> float:
    """Steps a second on its own CartPole, which is written in JAX, with compiling left out."""
    import jax
    from rejax import DQN

    algorithm = DQN.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "relu"},
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=DENSE["train_every"],  # it makes one update for each step of all of them
        batch_size=DENSE["batch_size"],
        buffer_size=steps,
        fill_buffer=LEARNING_STARTS,
        learning_rate=LEARNING_RATE,
    ).replace(eval_callback=lambda *_: ())
    keys = jax.random.split(jax.random.key(0), seeds)
    train = jax.jit(jax.vmap(lambda key: algorithm.train(key)[0].q_ts.params)).lower(keys).compile()
    start = time.perf_counter()
    jax.block_until_ready(train(keys))
    return seeds * steps / (time.perf_counter() - start)


def stable_baselines_reward(task: str, student: dict[str, Any], steps: int, seed: int) -> float:
    """Its mean reward over ten evaluations of two episodes, with the student's own scaling."""
    from gymnasium.wrappers import TransformObservation, TransformReward
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    centre, spread = np.float32(student["centre"]), np.float32(student["spread"])

    def scaled() -> gymnasium.Env[Any, Any]:
        space = gymnasium.spaces.Box(-np.inf, np.inf, centre.shape)
        env = TransformObservation(gymnasium.make(task), lambda s: (s - centre) / spread, space)
        env.reset(seed=10**6 + seed)
        return env

    taught = TransformReward(scaled(), lambda reward: float(reward) * student["reward_scale"])
    model = stable_baselines(taught, DENSE | {"n_steps": N_STEPS}, seed)
    trials, rewards = Monitor(scaled()), []

    def evaluate(*_: object) -> bool:
        if model.num_timesteps % (steps // 10) == 0:
            rewards.append(evaluate_policy(model, trials, 2)[0])
        return True

    model.learn(steps, evaluate)
    return float(np.mean(rewards))
