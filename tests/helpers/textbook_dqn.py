"""A plain, slow double DQN in numpy, with its gradients written out, to check ours against.

A network is a list of [weights, biases]. Its outputs are the values of each head, end to end.
"""

from typing import NamedTuple

import numpy as np


class Transition(NamedTuple):
    state: object
    action: int
    gain: float  # the discounted rewards up to `reached`
    discount: float  # of the value of `reached`
    reached: object
    allowed: list  # the actions at `reached`


def n_step(history, first, n, gamma):
    """From a list of what was seen, each with the reward that led to it and the action after it."""
    ahead = []
    for seen in history[first + 1 : first + 1 + n]:
        ahead.append(seen)
        if seen["terminated"] or seen["truncated"]:
            break
    return Transition(
        history[first]["state"],
        history[first]["action"],
        sum(gamma**k * seen["reward"] for k, seen in enumerate(ahead)),
        0.0 if ahead[-1]["terminated"] else gamma ** len(ahead),
        ahead[-1]["state"],
        np.flatnonzero(ahead[-1]["mask"]).tolist(),
    )


def activations(layers, state):
    """The state, each hidden layer's units, and the outputs."""
    units = [np.array(state, float)]
    for weights, biases in layers[:-1]:
        units.append(np.maximum(units[-1] @ weights + biases, 0))
    return [*units, units[-1] @ layers[-1][0] + layers[-1][1]]


def outputs(layers, state):
    return activations(layers, state)[-1]


def add_gradient(gradient, layers, state, slopes):
    """Backpropagation, from the loss's slope in each output."""
    units = activations(layers, state)
    for number in reversed(range(len(layers))):
        gradient[number][0] += np.outer(units[number], slopes)
        gradient[number][1] += slopes
        slopes = (layers[number][0] @ slopes) * (units[number] > 0)


class DoubleDqn:
    def __init__(self, layers, target, actions, learning_rate, target_rate):
        self.layers, self.target = (
            [[np.array(part, float) for part in layer] for layer in own] for own in (layers, target)
        )
        self.actions, self.learning_rate, self.target_rate = actions, learning_rate, target_rate
        self.means, self.squares, self.updates = self.zeros(), self.zeros(), 0
        self.errors = []

    def zeros(self):
        return [[np.zeros_like(part) for part in layer] for layer in self.layers]

    def update(self, batch, heads):
        """`heads[row]` lists the heads that learn from that transition."""
        gradient = self.zeros()
        for (state, action, gain, discount, reached, allowed), own in zip(
            batch, heads, strict=True
        ):
            values = outputs(self.layers, state)
            slopes = np.zeros(len(values))
            for start in np.multiply(own, self.actions):
                best = allowed[outputs(self.layers, reached)[start + np.array(allowed)].argmax()]
                wanted = gain + discount * outputs(self.target, reached)[start + best]
                self.errors.append(values[start + action] - wanted)
                slopes[start + action] = np.clip(self.errors[-1], -1, 1) / len(batch)  # Huber
            add_gradient(gradient, self.layers, state, slopes)
        self.adam(gradient)

    def adam(self, gradient):
        self.updates += 1
        every = gradient, self.layers, self.target, self.means, self.squares
        for layer in zip(*every, strict=True):
            for slope, weights, target, mean, square in zip(*layer, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope**2 - square)
                size = np.sqrt(square / (1 - 0.999**self.updates)) + 1e-8
                weights -= self.learning_rate * mean / (1 - 0.9**self.updates) / size
                target += self.target_rate * (weights - target)


def margin_loss(values, advised, rivals, margin):
    """Hester et al. (2018): max over a of [Q(s, a) + l(advised, a)], less Q(s, advised)."""
    return max(values[advised], *(values[rival] + margin for rival in rivals)) - values[advised]


def cross_entropy(logits, advised, rivals):
    return -np.log(np.exp(logits[advised]) / np.exp(logits[[advised, *rivals]]).sum())


def convolve(image, weights, stride):
    """[down, across, channel], without padding."""
    side = len(weights)
    tops, lefts = (range(0, length - side + 1, stride) for length in image.shape[:2])
    return np.array(
        [[np.tensordot(image[y : y + side, x : x + side], weights, 3) for x in lefts] for y in tops]
    )
