"""Plain, slow versions of the two critics and the flyer, to check the kernels against."""

from collections import defaultdict

import numpy as np

WEIGHTS = ("hidden_weights", "hidden_biases", "output_weights", "output_bias")


class Network:
    def __init__(self, kept):
        self.weights = [kept[name][0].copy() for name in WEIGHTS]

    def cost(self, point):
        hidden, biases, output, bias = self.weights
        return 100 * (np.tanh(point @ hidden + biases) @ output + bias)

    def returns(self, points, costs, success, decay, highest):
        """The forward view: each n-step return, weighted."""
        values = np.clip(self.cost(points), 0, highest)
        values[-1] *= not success
        returns = []
        for t in range(len(costs)):
            n_step = np.cumsum(costs[t:]) + values[t + 1 :]
            shares = (1 - decay) * decay ** np.arange(len(n_step))
            shares[-1] = decay ** (len(n_step) - 1)
            returns.append(shares @ n_step)
        return returns + [0.0] * success

    def descend(self, point, target, rate):
        """With a gradient by finite differences."""
        error, steps = (target - self.cost(point)) / 100, []
        self.weights = [np.array(weights) for weights in self.weights]
        for weights in self.weights:
            steps.append(np.zeros_like(weights))
            for place in np.ndindex(weights.shape):
                before = self.cost(point)
                weights[place] += 1e-7
                steps[-1][place] = (self.cost(point) - before) / 100 / 1e-7
                weights[place] -= 1e-7
        for weights, slope in zip(self.weights, steps, strict=True):
            weights += rate * error * slope


class Algorithm1:
    """As printed, with a goal that always wins, bounds on C, and a cap on steps."""

    def __init__(self, value, cell, alpha):
        self.value, self.cell, self.alpha = value, cell, alpha
        self.confidence = defaultdict(lambda: 0.5)

    def trust(self, state):
        return self.confidence.get(self.cell(state), 0.5) * self.value(state)

    def episode(self, state, reachable, is_goal, cap):
        path, trace, confidence = [state], set(), self.confidence
        while not is_goal(state) and len(path) <= cap:
            state = max(reachable(state), key=lambda s: (is_goal(s), self.trust(s)))
            path.append(state)
            trace.add(self.cell(state))
            confidence[self.cell(state)] = max(confidence[self.cell(state)] * self.alpha, 0.001)
        if is_goal(state):
            for cell in trace:
                confidence[cell] = min(confidence[cell] / self.alpha + 1 / len(trace), 1)
        return path


def flyer(state, action, change):
    """The next state, the energy used, and whether it has arrived."""
    thrusts = [np.zeros(3)] + [sign * 0.1 * axis for axis in np.eye(3) for sign in (1, -1)]
    drift = [-0.03, 0.02, -0.01] if change == "wind" else [0, 0, -0.01]
    velocity = 0.8 * state[3:6] + thrusts[action] + drift
    position = np.clip(state[:3] + velocity, 0, [10, 10, 4])
    velocity[position != state[:3] + velocity] = 0
    x, y, _ = position
    blocked = {"pillar": np.hypot(x - 4.5, y - 4.5) < 1.5, "wall": 4 < x < 5 and 2 < y < 7}
    if blocked.get(change):
        position[:2], velocity[:2] = state[:2], 0
    energy = state[6] - (2 if action else 1)
    arrived = np.hypot(*(position[:2] - 8)) <= 1 and position[2] <= 1.5 and energy >= 0
    return [*position, *velocity, max(energy, 0)], state[6] - max(energy, 0), arrived
