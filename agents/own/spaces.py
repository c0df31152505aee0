"""The Gymnasium spaces that a world describes."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ...protocol.support.arrays import Array
from ...protocol.world import StateForm


def space_of(form: StateForm) -> spaces.Space[Any]:
    if form.parts:
        parts = [(part.name, space_of(part)) for part in form.parts]
        return spaces.Tuple(own for _, own in parts) if form.is_tuple else spaces.Dict(parts)
    if form.space == "MultiBinary":
        return spaces.MultiBinary(form.shape[0] if len(form.shape) == 1 else form.shape)
    low, high = _bounds(form, form.low, -np.inf), _bounds(form, form.high, np.inf)
    if form.space == "Box":
        return spaces.Box(low, high, form.shape, np.dtype(form.dtype).type)
    counts = high.astype(int) - low + 1
    if form.is_tuple:
        return spaces.Tuple(spaces.Discrete(n, start=s) for n, s in zip(counts, low, strict=True))
    if form.space == "Discrete":
        return spaces.Discrete(int(counts), start=int(low))
    return spaces.MultiDiscrete(counts, np.dtype(form.dtype).type, start=low)


def _bounds(form: StateForm, given: list[float | None], endless: float) -> Array:
    bounds = [endless if bound is None else bound for bound in given]
    if np.dtype(form.dtype).kind in "iu":  # a float may round past the type's own end
        ends = np.iinfo(form.dtype)
        bounds = [int(min(max(bound, ends.min), ends.max)) for bound in bounds]
    return np.resize(np.array(bounds, form.dtype), form.shape)
