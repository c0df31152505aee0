"""The spaces that a task may have, and what they say about its states."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.support.arrays import Array
from ...protocol.world import MAX_STATE_BYTES, MAX_VECTOR, StateForm, World

MAX_ACTIONS, MAX_PARTS, MAX_DEPTH = 1000, 1000, 16
EXACT = 2**53  # a float holds every whole number up to this


def world_of(environment: Any, masked: bool) -> tuple[World, list[str]]:
    """With its bounds as they are declared, and no step cap yet. Also the parts left out."""
    actions, left_out = _count_actions(environment.action_space), list[str]()
    if (form := _form_of(environment.observation_space, [], left_out)) is None:
        raise BadInput("observations hold nothing but text: add a wrapper that makes it numbers")
    if len(leaves := form.leaves()) > MAX_PARTS:
        raise BadInput(f"observations have {len(leaves):,} parts: the limit is {MAX_PARTS:,}")
    _check_size(form.nbytes)
    if not _is_vector(form):
        return World(actions, [], [], False, 0, form, masked), left_out
    low = [-math.inf if x is None else x for leaf in leaves for x in _each(leaf.low, leaf.size)]
    high = [math.inf if x is None else x for leaf in leaves for x in _each(leaf.high, leaf.size)]
    discrete = all(leaf.space != "Box" for leaf in leaves)
    return World(actions, low, high, discrete, 0, form, masked), left_out


def _count_actions(space: spaces.Space[Any]) -> int:
    if isinstance(space, spaces.Discrete) and 2 <= space.n <= MAX_ACTIONS:
        return int(space.n)
    remedy = (
        '. To cut each dimension into bins, add to [task]: wrappers = [{ name = "gymnasium.'
        'wrappers:DiscretizeAction", kwargs = { bins = 5 } }]'
    )
    raise BadInput(
        f"actions must be Discrete, from 2 to {MAX_ACTIONS}, not {space}"
        + remedy * isinstance(space, spaces.Box)
    )


def _form_of(space: spaces.Space[Any], path: list[str], left_out: list[str]) -> StateForm | None:
    """None for text, which is noted in `left_out`."""
    where = f"the observations' {'.'.join(path)!r}" if path else "observations"
    if len(path) > MAX_DEPTH:
        raise BadInput(f"observations are nested too deeply: the limit is {MAX_DEPTH} levels")
    if isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US"):
        left_out.append(".".join(path))
        return None
    if isinstance(space, spaces.Tuple) and space.spaces:
        ranges = [(p.start, p.start + p.n - 1) for p in space if isinstance(p, spaces.Discrete)]
        if len(ranges) == len(space):
            low, high = np.transpose(ranges)
            return StateForm([len(space)], "int64", True, "MultiDiscrete", *_bounds(low, high))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [
            replace(form, name=name)
            for name, part in _named_parts(space, where)
            if (form := _form_of(part, [*path, name], left_out))
        ]
        return StateForm([], "", isinstance(space, spaces.Tuple), parts=parts) if parts else None

    shape, dtype = [int(side) for side in space.shape or ()], str(space.dtype)
    if isinstance(space, spaces.Box):
        _check_size(space.low.nbytes)
        return StateForm(shape, dtype, False, "Box", *_bounds(space.low, space.high))
    if isinstance(space, spaces.Discrete):
        ends = _bounds(space.start, space.start + space.n - 1)
        return StateForm(shape, dtype, False, "Discrete", *ends)
    if isinstance(space, spaces.MultiDiscrete):
        ends = _bounds(space.start, space.start + space.nvec - 1)
        return StateForm(shape, dtype, False, "MultiDiscrete", *ends)
    if isinstance(space, spaces.MultiBinary):
        return StateForm(shape, dtype, False, "MultiBinary", [0.0], [1.0])
    raise BadInput(
        f"{where} must be a Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of "
        f"those, not {type(space).__name__}: add a wrapper that gives it a fixed size"
    )


def _named_parts(space: Any, where: str) -> Iterator[tuple[str, Any]]:
    if isinstance(space, spaces.Tuple):
        return ((str(place), part) for place, part in enumerate(space.spaces))
    if not all(isinstance(key, str) for key in space.spaces):
        raise BadInput(f"the keys of {where} must be strings, not {list(space.spaces)!r:.60}")
    return ((key, part) for key, part in space.spaces.items())


def _bounds(low: Any, high: Any) -> tuple[list[float | None], list[float | None]]:
    def listed(bounds: Array) -> list[float | None]:
        differing = bounds if (bounds != bounds[:1]).any() else bounds[:1]
        return [float(bound) if math.isfinite(bound) else None for bound in differing.tolist()]

    return listed(np.ravel(low)), listed(np.ravel(high))


def _each(bounds: list[float | None], size: int) -> list[float | None]:
    return bounds if len(bounds) == size else bounds * size


def _check_size(size: int) -> None:
    if size > MAX_STATE_BYTES:
        raise BadInput(
            f"an observation takes {size:,} bytes: the limit is {MAX_STATE_BYTES >> 20} MiB. "
            "Shrink it with a wrapper, such as gymnasium.wrappers:ResizeObservation"
        )


def _is_vector(form: StateForm) -> bool:
    """Whether it is short, and no part of it is an image or would lose digits as a float."""

    def plain(leaf: StateForm) -> bool:
        exact = all(end is not None and abs(end) <= EXACT for end in (*leaf.low, *leaf.high))
        return len(leaf.shape) <= 1 and (exact or np.dtype(leaf.dtype).kind == "f")

    return form.size <= MAX_VECTOR and (not form.parts or all(map(plain, form.leaves())))
