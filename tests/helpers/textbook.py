"""Plain, slow versions of the algorithms, to check the kernels against."""

import numpy as np


def active_tiles(state, world, offsets, segments):
    place = np.clip((state - world.low) / world.span, 0, 1) * segments
    tilings = offsets.shape[1]
    cells = (place[:, None] + offsets).astype(int)
    shape = (tilings, *[segments + 1] * len(state))
    return np.ravel_multi_index((np.arange(tilings), *cells), shape)


class TD:
    """Sarsa(λ) or Watkins's Q(λ), with a full table of traces (Eqs. 11 and 12)."""

    def __init__(self, features, actions, step, gamma, decay, start, off_policy, replacing):
        self.weights, self.traces = np.zeros((2, features, actions))
        self.step, self.gamma, self.decay, self.start = step, gamma, decay, start
        self.off_policy, self.replacing = off_policy, replacing

    def q(self, tiles):
        return self.start + self.weights[tiles].sum(0)

    def update(self, tiles, action, reward, next_tiles, next_action, terminated):
        self.traces[tiles, action] = 1 if self.replacing else self.traces[tiles, action] + 1
        ahead = self.q(next_tiles)
        future = ahead.max() if self.off_policy else ahead[next_action]
        error = reward + (0 if terminated else self.gamma * future) - self.q(tiles)[action]
        self.weights += self.step * error * self.traces
        self.traces *= 0 if ahead[next_action] < future else self.gamma * self.decay

    def end_episode(self):
        self.traces[:] = 0


def max_update(weights, tiles, advised, rate):
    """Eq. 13, unless Eq. 5 holds."""
    q = weights[tiles].sum(0)
    if q.max() > q[advised]:
        weights[tiles, advised] += rate * (weights[tiles, q.argmax()] - weights[tiles, advised])


def mountain_car(position, velocity, action, printed):
    faster = np.clip(velocity + (action - 1) * 0.001 - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    position = np.clip(position + (velocity if printed else faster), -1.2, 0.6)
    return position, 0.0 if position == -1.2 and faster < 0 else faster
