"""Value iteration on a task's model, over a grid of its states."""

import itertools

import numpy as np

from ..protocol.support.arrays import Array
from ..protocol.support.jit import kernel
from ..protocol.world import World
from .simulation import Model

TOLERANCE = 1e-3


def plan(model: Model, world: World, segments: int) -> Array:
    """Undiscounted action values at the (segments + 1) ** dimensions points of a grid."""
    axes = np.linspace(world.low, world.high, segments + 1).T
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 1, world.dimensions)
    successors = points.repeat(world.actions, axis=1)
    rewards, continues = np.empty((2, len(points), world.actions))
    _move_all(model, successors, rewards, continues)

    # A successor's value is interpolated between the corners of the cell that it falls in.
    place = np.clip((successors - world.low) / world.span * segments, 0, segments - 1e-9)
    strides = (segments + 1) ** np.arange(world.dimensions)[::-1]
    corners = np.array(list(itertools.product((0, 1), repeat=world.dimensions)))
    within = (place % 1)[..., None, :]
    shares = np.where(corners, within, 1 - within).prod(-1) * continues[..., None]
    neighbours = (place.astype(int) @ strides)[..., None] + corners @ strides

    values, action_values = np.zeros(len(points)), np.zeros_like(rewards)
    tables = rewards, neighbours.astype(np.uint32), shares.astype(np.float32)
    for sweep in range(world.step_cap):
        if _sweep(*tables, values, action_values, sweep % 2 == 1) < TOLERANCE:
            break
    return action_values


@kernel
def _move_all(model: Model, states: Array, rewards: Array, continues: Array) -> None:
    for point in range(len(states)):
        for action in range(states.shape[1]):
            reward, terminated, _ = model.move(states[point, action], action, 0)
            rewards[point, action], continues[point, action] = reward, not terminated


@kernel
def _sweep(
    rewards: Array,
    neighbours: Array,
    shares: Array,
    values: Array,
    action_values: Array,
    backwards: bool,
) -> float:
    """One Bellman backup of every point, in place. Returns the largest change."""
    change = 0.0
    for i in range(len(values)):
        point = len(values) - 1 - i if backwards else i
        best = -np.inf
        for action in range(rewards.shape[1]):
            value = rewards[point, action]
            for corner in range(shares.shape[2]):
                value += shares[point, action, corner] * values[neighbours[point, action, corner]]
            action_values[point, action] = value
            best = max(best, value)
        change = max(change, abs(best - values[point]))
        values[point] = best
    return change
