"""A network from states to a value for each action, for students in JAX and for experts in numpy.

`xp` is either library. A state's image goes through convolutions, and its discrete numbers become
one-hot vectors. Dense layers then take all of that, beside the other numbers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..protocol.support.arrays import Array, Arrays
from ..protocol.world import StateForm, World

SMALLEST_IMAGE, LARGE_IMAGE = 5, 40  # pixels along a side
MAX_CHOICES = 4096  # a discrete number with more is taken as a quantity

Layer = tuple[Any, Any]  # weights and biases


@dataclass(frozen=True)
class Inputs:
    """How a flat state is read. Each run of numbers has its start, its length and its `choices`."""

    runs: tuple[tuple[int, int, int], ...]  # 0 choices: quantities, to be centred and scaled
    image: tuple[int, ...]  # its start, frames, height, width and channels; or nothing
    strides: tuple[int, ...]  # of each convolution
    centre: tuple[float, ...]  # for each number of the runs, and then one for the image
    scale: tuple[float, ...]
    shortcut: bool = False  # a last layer leads straight from these inputs to the outputs

    @classmethod
    def of(cls, world: World, centre: Sequence[float], spread: Sequence[float]) -> Self:
        """`centre` and `spread` are for each number of a short vector, or else for each part."""
        leaves = world.own_form.leaves()
        sizes = [leaf.size for leaf in leaves]
        centres, spreads = np.array(centre, float), np.array(spread, float)
        if not world.is_vector:
            centres, spreads = np.zeros(sum(sizes)), spreads.repeat(sizes)
        scales = np.divide(1, spreads, out=np.ones(len(spreads)), where=spreads > 1e-6)

        pictures = [
            n for n, leaf in enumerate(leaves) if _image_shape(leaf) and not world.is_vector
        ]
        picture = max(pictures, key=sizes.__getitem__, default=None)
        runs, image, read = list[tuple[int, int, int]](), tuple[int, ...](), list[int]()
        for number, (leaf, start) in enumerate(
            zip(leaves, np.cumsum([0, *sizes]).tolist(), strict=False)
        ):
            if number == picture:
                image = start, *_image_shape(leaf)
                continue
            if choices := _choices(leaf):
                centres[start : start + leaf.size], scales[start : start + leaf.size] = leaf.low, 1
            runs.append((start, leaf.size, choices))
            read += range(start, start + leaf.size)
        read += image[:1]
        strides = () if not image else (4, 2) if min(image[2:4]) >= LARGE_IMAGE else (1,)
        return cls(
            tuple(runs), image, strides, tuple(centres[read].tolist()), tuple(scales[read].tolist())
        )

    def sizes(
        self, filters: int, hidden: Sequence[int], outputs: int
    ) -> tuple[tuple[int, ...], ...]:
        """The shape of each layer's weights."""
        shapes: list[tuple[int, ...]] = []
        width = sum(length * (choices or 1) for _, length, choices in self.runs)
        if self.image:
            _, frames, down, across, channels = self.image
            channels *= frames
            for number, stride in enumerate(self.strides):
                side = 3 if stride == 1 else 2 * stride
                shapes.append((side, side, channels, channels := filters * 2**number))
                down, across = ((length - side) // stride + 1 for length in (down, across))
            width += down * across * channels
        shapes += zip([width, *hidden], [*hidden, outputs], strict=True)
        return tuple(shapes + [(width, outputs)] * self.shortcut)

    def arrays(self) -> Arrays:
        return {
            "runs": np.array(self.runs, np.int64).reshape(-1, 3),
            "image": np.array(self.image, np.int64),
            "strides": np.array(self.strides, np.int64),
            "centre": np.array(self.centre),
            "scale": np.array(self.scale),
        }

    @classmethod
    def read(cls, file: Arrays) -> Self:
        """A network in a file always has a shortcut."""
        image, strides, centre, scale = (
            tuple(file[name].tolist()) for name in ("image", "strides", "centre", "scale")
        )
        return cls(tuple(map(tuple, file["runs"].tolist())), image, strides, centre, scale, True)


def forward(xp: Any, inputs: Inputs, layers: Sequence[Layer], states: Any, kept: Any = None) -> Any:
    """For states along the last axis. With dropout, `kept` scales each hidden layer's units."""
    units = features = _features(xp, inputs, layers, states)
    dense = layers[len(inputs.strides) :]
    *hidden, (weights, biases) = dense[: len(dense) - inputs.shortcut]
    for number, (inner_weights, inner_biases) in enumerate(hidden):
        units = _relu(xp, units @ inner_weights + inner_biases)
        units = units if kept is None else units * kept[number]
    values = units @ weights + biases
    return values + features @ dense[-1][0] + dense[-1][1] if inputs.shortcut else values


def _features(xp: Any, inputs: Inputs, layers: Sequence[Layer], states: Any) -> Any:
    features, read, batch = [], 0, states.shape[:-1]
    centre, scale = np.array(inputs.centre, "float32"), np.array(inputs.scale, "float32")
    for start, length, choices in inputs.runs:
        own = slice(read, read := read + length)
        numbers = (states[..., start : start + length].astype("float32") - centre[own]) * scale[own]
        if choices:
            numbers = (numbers[..., None] == np.arange(choices, dtype="float32")).astype("float32")
        features.append(numbers.reshape(*batch, -1))
    if inputs.image:
        start, *shape = inputs.image
        frames = states[..., start : start + math.prod(shape)].reshape(*batch, *shape)
        image = xp.moveaxis(frames, -4, -2).reshape(*batch, *shape[1:3], -1)
        image = (image.astype("float32") - centre[-1]) * scale[-1]
        for (weights, biases), stride in zip(layers, inputs.strides, strict=False):
            image = _relu(xp, _convolve(xp, image, weights, stride) + biases)
        features.append(image.reshape(*batch, -1))
    return xp.concatenate(features, axis=-1)


def _relu(xp: Any, units: Any) -> Any:
    """The gradient of `maximum` would be dearer, since it splits ties."""
    return xp.where(units > 0, units, 0)


def _convolve(xp: Any, image: Any, weights: Any, stride: int) -> Any:
    """As one product of matrices, which a processor differentiates far faster than a convolution.

    Blocks of `stride` pixels are first folded into the channels, so that few shifts remain.
    """

    def folded(array: Any) -> Any:
        *batch, down, across, _ = array.shape
        down, across = down // stride, across // stride
        blocks = array[..., : down * stride, : across * stride, :]
        blocks = blocks.reshape(*batch, down, stride, across, -1)
        return xp.swapaxes(blocks, -3, -2).reshape(*batch, down, across, -1)

    image, filters = folded(image), folded(xp.moveaxis(weights, -1, 0))
    side, (*batch, down, across, _) = filters.shape[1], image.shape
    down, across = down - side + 1, across - side + 1
    shifts = [image[..., y : y + down, x : x + across, :] for y in range(side) for x in range(side)]
    patches = xp.concatenate(shifts, axis=-1).reshape(*batch[:-1], batch[-1] * down * across, -1)
    return (patches @ filters.reshape(len(filters), -1).T).reshape(*batch, down, across, -1)


def layers_in(vector: Any, sizes: Sequence[tuple[int, ...]]) -> list[Layer]:
    """A network is kept as one vector: each layer's weights, and then its biases."""
    layers, start = [], 0
    for shape in sizes:
        middle = start + math.prod(shape)
        layers.append((vector[start:middle].reshape(shape), vector[middle : middle + shape[-1]]))
        start = middle + shape[-1]
    return layers


def first_weights(seed: int, sizes: Sequence[tuple[int, ...]]) -> Array:
    """Uniform within one over the root of a unit's inputs, as in PyTorch."""
    random = np.random.default_rng(seed)
    layers = [
        random.uniform(-1, 1, math.prod(shape) + shape[-1]) / math.sqrt(math.prod(shape[:-1]))
        for shape in sizes
    ]
    return np.concatenate(layers, dtype=np.float32)


def _image_shape(leaf: StateForm) -> tuple[int, ...]:
    """Frames, height, width and channels; or nothing, for what is no image."""
    shape = tuple(leaf.shape)
    if len(shape) == 3:
        channels_first = shape[0] < shape[2] and shape[0] != shape[1]
        shape = (*shape, 1) if channels_first else (1, *shape)
    shape = (1, *shape, 1) if len(shape) == 2 else shape
    return shape if len(shape) == 4 and min(shape[1:3]) >= SMALLEST_IMAGE else ()


def _choices(leaf: StateForm) -> int:
    if leaf.space not in ("Discrete", "MultiDiscrete"):
        return 0
    choices = int(np.subtract(np.array(leaf.high, float), np.array(leaf.low, float)).max()) + 1
    return choices if choices * leaf.size <= MAX_CHOICES else 0
