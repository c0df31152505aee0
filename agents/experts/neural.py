"""An expert that is a network which a `dqn` learned. It runs in numpy, so it needs no JAX."""

from collections.abc import Sequence

import numpy as np

from ...protocol.support.arrays import Array, Arrays
from ...protocol.world import World
from ..network import Inputs, Layer, forward


class NeuralExpert:
    def __init__(self, file: Arrays, world: World) -> None:
        self.world, self.inputs = world, Inputs.read(file)
        count = sum(name.startswith("weights-") for name in file)
        self.layers = [(file[f"weights-{n}"], file[f"biases-{n}"]) for n in range(count)]

    def appraise(self, questions: Array, wanted: Array, values: Array) -> None:
        (rows,) = wanted.nonzero()
        if len(rows):
            values[rows] = self.values(self.world.flat(questions["state"][rows]))

    def values(self, states: Array) -> Array:
        """Each state is a batch of its own, since a product rounds differently for each size."""
        values: Array = forward(np, self.inputs, self.layers, states[:, None])[:, 0]
        return values


def is_network(file: Arrays) -> bool:
    return "runs" in file


def network_file(inputs: Inputs, layers: Sequence[Layer]) -> Arrays:
    file = inputs.arrays()
    if not inputs.shortcut:
        width, actions = len(layers[len(inputs.strides)][0]), len(layers[-1][1])
        layers = [*layers, (np.zeros((width, actions), "f4"), np.zeros(actions, "f4"))]
    for number, (weights, biases) in enumerate(layers):
        file |= {f"weights-{number}": np.array(weights), f"biases-{number}": np.array(biases)}
    return file


def network_fits(file: Arrays, world: World) -> bool:
    try:
        values = NeuralExpert(file, world).values(np.zeros((1, world.dimensions)))
    except LookupError, TypeError, ValueError, ZeroDivisionError:
        return False
    return values.shape == (1, world.actions)
