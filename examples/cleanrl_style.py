"""A DQN in one loop, in the style of CleanRL. The five lines that Tutelage changes are marked.

tutelage run cleanrl-style.toml
"""

import copy
import random

import numpy as np
import torch
from torch import nn

from tutelage.agents.own import run_learner

GAMMA, BATCH, TRAIN_EVERY, TARGET_EVERY, LEARNING_STARTS = 0.99, 64, 2, 100, 200


def train(env, session):  # 1. It is given the environment, in place of calling gymnasium.make.
    inputs, actions = env.observation_space.shape[0], env.action_space.n
    network = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, actions))
    target, optimiser = copy.deepcopy(network), torch.optim.Adam(network.parameters(), 3e-3)
    replay = []

    def greedy(observation):
        with torch.no_grad():
            return network(torch.as_tensor(observation, dtype=torch.float32)).argmax().item()

    env.act_with(greedy)  # 2. Evaluations use this.
    observation, _ = env.reset()
    for step in range(session.steps):  # 3. The experiment says how long.
        epsilon = max(1 - step / (0.2 * session.steps), 0.05)
        action = random.randrange(actions) if random.random() < epsilon else greedy(observation)
        following, reward, terminated, truncated, info = env.step(action)
        action = info["action"]  # 4. A teacher may have advised another.
        replay.append((observation, action, reward, following, terminated))
        observation = env.reset()[0] if terminated or truncated else following

        if step >= LEARNING_STARTS and step % TRAIN_EVERY == 0:
            columns = zip(*random.choices(replay, k=BATCH), strict=True)
            states, taken, rewards, later, ends = (torch.tensor(np.float32(c)) for c in columns)
            with torch.no_grad():
                wanted = rewards + GAMMA * (1 - ends) * target(later).max(1).values
            values = network(states).gather(1, taken.long()[:, None])[:, 0]
            loss = nn.functional.smooth_l1_loss(values, wanted)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        if step % TARGET_EVERY == 0:
            target.load_state_dict(network.state_dict())


run_learner(train)  # 5. In place of calling it.
