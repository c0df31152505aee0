"""The coarse critic: a neural network that predicts J(s), the cost to go from a projected state.

It learns in rounds. `add_returns` makes samples of some episodes, `add_pessimism` adds a few from
anywhere, and `descend` takes a gradient step on each.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....protocol.support.arrays import Array, Arrays, Record, layout
from ....protocol.support.jit import copy, inline, kernel
from ....protocol.support.rng import uniform
from ....protocol.world import World

UNIT = 100.0  # the cost for which the network puts out 1
REACH = 2.0  # inputs run from -REACH to REACH
ROUND = 10  # episodes

_AXIS = layout(("dimension", "i8"), ("centre", "f8"), ("scale", "f8"))
_WEIGHTS = ("hidden_weights", "hidden_biases", "output_weights", "output_bias")


class CoarseCritic(NamedTuple):
    axes: Array
    lanes: Array
    samples: Array  # of the round under way; lanes learn one at a time, so they share it

    @kernel
    def project_onto(self, state: Array, point: Array) -> None:
        for i in range(len(point)):
            axis = self.axes[i]
            point[i] = (state[axis.dimension] - axis.centre) * axis.scale

    @kernel
    def cost_to_go(self, number: int, state: Array) -> float:
        network = self.lanes[number]
        self.project_onto(state, network.point)
        return UNIT * output(network, network.point)

    @kernel
    def add_returns(self, number: int, moments: Array, success: bool, count: int) -> int:
        """Add an episode's λ-returns after `count` samples. Returns how many there then are."""
        network = self.lanes[number]
        decay, highest = network.trace_decay, network.failure_cost
        target = 0.0
        for t in range(len(moments) - 1, -1, -1):
            moment, is_last = moments[t], t == len(moments) - 1
            value = min(max(UNIT * output(network, moment.point), 0.0), highest)
            if is_last:
                target = value = 0.0 if success else value
            if success or not is_last:
                copy(moment.point, self.samples[count].point)
                self.samples[count].target = target
                count += 1
            target = min(moment.cost + (1 - decay) * value + decay * target, highest)
        return count

    @kernel
    def add_pessimism(self, number: int, cost: float, stream: Array, count: int) -> int:
        """Say that everywhere costs this much, or the network would be hopeful off the examples."""
        more = int(count * self.lanes[number].pessimism + uniform(stream))
        for sample in self.samples[count : count + more]:
            for i in range(len(sample.point)):
                sample.point[i] = REACH * (2 * uniform(stream) - 1)
            sample.target = cost
        return count + more

    @kernel
    def descend(self, number: int, rate: float, stream: Array, count: int) -> None:
        """One step down half the squared error of each sample, in random order."""
        network = self.lanes[number]
        for left in range(count, 0, -1):
            sample, last = self.samples[int(uniform(stream) * left)], self.samples[left - 1]
            step = rate * (sample.target / UNIT - output(network, sample.point))
            backpropagate(network, sample.point, step)
            copy(last.point, sample.point)
            sample.target = last.target

    @kernel
    def diverged(self, number: int) -> bool:
        return not math.isfinite(self.lanes[number].output_bias)

    def learned(self) -> Arrays:
        return {name: self.lanes[name].copy() for name in _WEIGHTS}


@inline
def output(network: Record, point: Array) -> float:
    """Also leaves the hidden units' activities in the network."""
    activities = network.activities
    copy(network.hidden_biases, activities)
    for i in range(len(point)):
        add_scaled(network.hidden_weights[i], point[i], activities)
    for unit in range(network.units):
        activities[unit] = tanh(activities[unit])
    total = network.output_bias
    for unit in range(len(activities)):
        total += network.output_weights[unit] * activities[unit]
    return float(total)


@inline
def backpropagate(network: Record, point: Array, step: float) -> None:
    """Add `step` times the gradient of the last `output`, which was for this point."""
    activities, slopes = network.activities, network.slopes
    for unit in range(len(activities)):
        slopes[unit] = network.output_weights[unit] * (1 - activities[unit] * activities[unit])
    network.output_bias += step
    add_scaled(activities, step, network.output_weights)
    add_scaled(slopes, step, network.hidden_biases)
    for i in range(len(point)):
        add_scaled(slopes, step * point[i], network.hidden_weights[i])


@inline
def add_scaled(source: Array, factor: float, target: Array) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@inline
def tanh(x: float) -> float:
    """Lambert's continued fraction, to within 1e-4. Unlike the library's, it is vectorised."""
    x = min(max(x, -4.97), 4.97)
    square = x * x
    above = 135135 + square * (17325 + square * (378 + square))
    below = 135135 + square * (62370 + square * (3150 + square * 28))
    return x * above / below


def blank_coarse(
    seeds: list[int], world: World, projection: Sequence[int], hidden: int
) -> CoarseCritic:
    """Networks with random weights. The caller fills in each lane's settings."""
    inputs = len(projection)
    axes = np.zeros(inputs, _AXIS)
    span = world.span[projection]
    axes["dimension"], axes["centre"] = projection, np.take(world.low, projection) + span / 2
    axes["scale"] = np.divide(2 * REACH, span, out=np.zeros(inputs), where=span > 0)

    network = layout(
        ("hidden_weights", "f8", (inputs, hidden)),
        *[(weights, "f8", (hidden,)) for weights in ("hidden_biases", "output_weights")],
        *[(scratch, "f8", (hidden,)) for scratch in ("activities", "slopes")],
        ("units", "i8"),  # a loop to a constant would be unrolled, and then not vectorised
        *[(name, "f8") for name in ("output_bias", "trace_decay", "failure_cost", "pessimism")],
        ("point", "f8", (inputs,)),
    )
    lanes = np.zeros(len(seeds), network)
    lanes["units"] = hidden
    for lane, seed in zip(lanes, seeds, strict=True):
        random = np.random.default_rng(seed)
        for name, most in (("hidden_weights", 1), ("hidden_biases", 1), ("output_weights", 0.1)):
            lane[name] = random.uniform(-most, most, lane[name].shape)

    sample = layout(("point", "f4", (inputs,)), ("target", "f4"))
    with_pessimism = 2 * ROUND * (world.step_cap + 1)
    return CoarseCritic(axes, lanes, np.zeros(with_pessimism, sample))
