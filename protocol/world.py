"""What every role may know about the task: its actions, and how its observations travel.

An observation is made of arrays. A row's `state` holds them end to end: as 64-bit floats if they
make a short vector, which is what tiles need, and otherwise as bytes, each array in its own dtype.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from .specs import Value
from .support.arrays import Array

MAX_VECTOR = 256  # numbers
MAX_STATE_BYTES = 4 * 2**20


class StateForm(Value, frozen=True, omit_defaults=True):
    """How the task itself writes an observation: as one array, or as a dict or tuple of `parts`."""

    shape: list[int]
    dtype: str
    is_tuple: bool = False  # with no parts: a tuple of whole numbers
    space: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary"] = "Box"
    low: list[float | None] = field(default_factory=list)  # for each number, or one for them all
    high: list[float | None] = field(default_factory=list)  # None where there is no bound
    parts: list[StateForm] = field(default_factory=list)
    name: str = ""  # of a part: its key, or its place in the tuple

    @property
    def size(self) -> int:
        return sum(math.prod(own.shape) for own in self.leaves())

    @property
    def nbytes(self) -> int:
        return sum(own.size * np.dtype(own.dtype).itemsize for own in self.leaves())

    def leaves(self) -> list[StateForm]:
        """The forms of its arrays, in the order in which they travel."""
        return [leaf for part in self.parts for leaf in part.leaves()] or [self]

    def take_apart(self, observations: Sequence[Any]) -> list[Sequence[Any]]:
        """For each leaf, what these observations hold there."""
        if not self.parts:
            return [observations]
        keys = [int(part.name) if self.is_tuple else part.name for part in self.parts]
        return [
            column
            for key, part in zip(keys, self.parts, strict=True)
            for column in part.take_apart([own[key] for own in observations])
        ]

    def put_together(self, leaves: Iterator[Any], plain: Callable[[StateForm, Any], Any]) -> Any:
        """The dict, tuple or array that holds the next of these leaves."""
        if not self.parts:
            return plain(self, next(leaves))
        parts = {part.name: part.put_together(leaves, plain) for part in self.parts}
        return tuple(parts.values()) if self.is_tuple else parts


class World(Value, frozen=True, omit_defaults=True, dict=True):
    actions: int
    low: list[float]  # empty unless states are short vectors
    high: list[float]
    discrete: bool  # states are whole numbers from `low` to `high`
    step_cap: int
    form: StateForm | None = None  # None for a task that itself writes vectors of 64-bit floats
    masked: bool = False  # rows say which actions are allowed

    @property
    def is_vector(self) -> bool:
        return bool(self.low)

    @cached_property
    def own_form(self) -> StateForm:
        return self.form or StateForm(
            [len(self.low)], "float64", low=[*self.low], high=[*self.high]
        )

    @cached_property
    def dimensions(self) -> int:
        return len(self.low) or self.own_form.size

    @property
    def span(self) -> NDArray[np.float64]:
        return np.subtract(self.high, self.low, dtype=np.float64)

    @property
    def fits_a_ledger(self) -> bool:
        """Whether states are small enough to be stored with each piece of advice."""
        return self.dimensions <= MAX_VECTOR

    @property
    def state_type(self) -> tuple[str, tuple[int]]:
        """Of a row's `state`."""
        return ("<f8", (len(self.low),)) if self.is_vector else ("u1", (self.own_form.nbytes,))

    def leaves_in(self, states: Array) -> list[Array]:
        """Views of each array of the observations, with the rows along the first axis."""
        return [
            states[:, place].view(dtype).reshape(len(states), *leaf.shape)
            for leaf, place, dtype in self._places
        ]

    def flat(self, states: Array) -> Array:
        """Each state as a vector of numbers. It may be a view."""
        if self.is_vector:
            return states
        flat = [states[:, place].view(dtype) for _, place, dtype in self._places]
        return flat[0] if len(flat) == 1 else np.hstack(flat)

    def batched(self, states: Array) -> Any:
        """A copy in the task's own form, with the rows along the first axis of each array."""
        return self.own_form.put_together(iter(self._copied(states)), lambda _, array: array)

    def each(self, states: Array) -> list[Any]:
        """A copy of each state, as the task itself wrote it."""
        form, arrays = self.own_form, self._copied(states)
        if not (form.parts or form.is_tuple):
            return list(arrays[0])
        return [form.put_together(iter(own), _as_written) for own in zip(*arrays, strict=True)]

    def _copied(self, states: Array) -> list[Array]:
        views = zip(self.leaves_in(states), self._places, strict=True)
        return [view.astype(leaf.dtype) for view, (leaf, _, _) in views]

    @cached_property
    def _places(self) -> list[tuple[StateForm, slice, str]]:
        """Where each leaf lies in a row's `state`, and its dtype there."""
        places, start = [], 0
        for leaf in self.own_form.leaves():
            width, dtype = (leaf.size, "<f8") if self.is_vector else (leaf.nbytes, leaf.dtype)
            places.append((leaf, slice(start, start := start + width), dtype))
        return places


def _as_written(leaf: StateForm, array: Array) -> Any:
    if leaf.is_tuple:
        return tuple(array.tolist())
    return array.item() if leaf.space == "Discrete" else array
