"""A small neural Q-learner: one hidden layer, n-step returns, experience replay and Adam.

tutelage check student -- python neural_student.py
tutelage run own-student.toml
"""

from collections import deque

import numpy as np

from tutelage.agents.own import run_student

HIDDEN, MEMORY, MINIBATCH, TRAIN_EVERY = 64, 20_000, 64, 4
GAMMA, STEPS, EPSILON, LEARNING_RATE = 0.99, 16, 0.05, 0.01


class NeuralQ:
    def __init__(self, session):
        world, self.rng = session.world, session.rng
        self.low, self.span, self.actions = np.array(world.low), world.span, world.actions
        # The last row of each layer holds its biases.
        self.layers = [
            self.rng.normal(0, 1, (world.dimensions + 1, HIDDEN)),
            np.zeros((HIDDEN + 1, world.actions)),
        ]
        self.moments = [np.zeros((2, *layer.shape)) for layer in self.layers]
        self.recent = deque()
        state = (float, world.dimensions)
        fields = [("state", *state), ("action", int), ("gain", float), ("later", *state)]
        self.memory = np.zeros(MEMORY, [*fields, ("discount", float)])
        self.stored = self.updates = 0

    def choose(self, seen):
        if not seen.evaluating and self.rng.random() < EPSILON:
            return self.rng.integers(self.actions)
        return self.forward(seen.state)[-1].argmax()

    def learn(self, step):
        self.recent.append(step)
        ended = step.terminated or step.truncated
        while self.recent and (ended or len(self.recent) == STEPS):
            gain = sum(GAMMA**age * past.reward for age, past in enumerate(self.recent))
            discount = 0.0 if step.terminated else GAMMA ** len(self.recent)
            first = self.recent.popleft()
            experience = first.state, first.action, gain, step.next_state, discount
            self.memory[self.stored % MEMORY] = experience
            self.stored += 1
            if self.stored % TRAIN_EVERY == 0:
                self.train(self.memory[self.rng.integers(min(self.stored, MEMORY), size=MINIBATCH)])

    def forward(self, states):
        inputs = 4 * (states - self.low) / self.span - 2
        hidden = np.maximum(inputs @ self.layers[0][:-1] + self.layers[0][-1], 0)
        return inputs, hidden, hidden @ self.layers[1][:-1] + self.layers[1][-1]

    def train(self, sample):
        targets = sample["gain"] + sample["discount"] * self.forward(sample["later"])[-1].max(1)
        inputs, hidden, values = self.forward(sample["state"])
        taken = np.arange(MINIBATCH), sample["action"]
        errors = np.zeros_like(values)
        errors[taken] = values[taken] - targets
        blame = errors @ self.layers[1][:-1].T * (hidden > 0)

        self.updates += 1
        for layer, (mean, square), below, above in zip(
            self.layers, self.moments, (inputs, hidden), (blame, errors), strict=True
        ):
            gradient = np.vstack([below.T @ above, above.sum(0)]) / MINIBATCH
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            unbiased = np.sqrt(1 - 0.999**self.updates) / (1 - 0.9**self.updates)
            layer -= LEARNING_RATE * unbiased * mean / (np.sqrt(square) + 1e-8)


run_student(NeuralQ)
