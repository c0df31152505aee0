"""Writes an environment's steps into rows, or says how they break Gymnasium's interface."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...protocol.errors import Fault
from ...protocol.support.arrays import Array
from ...protocol.world import World

Step = tuple[Any, Any, Any, Any, Any]
"""A state, a reward, terminated, truncated and `info`, as the environment gave them."""

_UNFIT = (TypeError, ValueError, LookupError, OverflowError)


def write_steps(steps: Sequence[Step], rows: Array, world: World, label: str) -> Sequence[Step]:
    """Returns the steps, which may have been tidied."""
    if not _write(steps, rows, world):  # rarely: so look at each, and name any fault
        steps = [checked(step, label) for step in steps]
        for step in steps:
            _check_state(step[0], world, label)
            if world.masked and not (step[2] or step[3]):
                check_mask(step[4], world, label)
        _write(steps, rows, world)
    return steps


def _write(steps: Sequence[Step], rows: Array, world: World) -> bool:
    """Whether all were as they should be."""
    states = rows["state"]
    try:
        given, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        rows["reward"], rows["terminated"], rows["truncated"] = rewards, terminated, truncated
        sound = math.isfinite(sum(rows["reward"].tolist())) and None not in infos
        columns = world.own_form.take_apart(given)
        for view, column in zip(world.leaves_in(states), columns, strict=True):
            view[:] = array = np.array(column).reshape(view.shape)
            if view.dtype.kind == "f":
                sound &= math.isfinite(np.add.reduce(view, None, float))
            elif array.dtype != view.dtype:
                sound &= np.array_equal(array, view)
        if world.masked:
            sound &= _write_masks(infos, rows)
    except _UNFIT:
        return False
    return sound and not (world.discrete and _outside(states, world))


def _write_masks(infos: Sequence[Any], rows: Array) -> bool:
    """A state at which an episode ends need have no mask, and then allows everything."""
    masks, ended = rows["mask"], (rows["terminated"] | rows["truncated"]) != 0
    nothing = [0] * masks.shape[1]
    given = [info["action_mask"] if "action_mask" in info else nothing for info in infos]
    masks[:] = np.reshape(given, masks.shape) != 0
    empty = ~masks.any(axis=1)
    masks[empty] = 1
    return not (empty & ~ended).any()


def checked(step: Any, label: str) -> Step:
    """The step as plain values that nothing else holds, or a fault that says what is wrong."""
    if not (isinstance(step, tuple | list) and len(step) == 5):
        parts = "a state, a reward, terminated, truncated and an info"
        raise misfit(label, f"step must return {parts}, not {step!r:.60}")
    state, reward, terminated, truncated, info = step
    if not isinstance(info, Mapping):
        raise misfit(label, f"info must be a dict, not {info!r:.60}")
    if np.size(reward) != 1:
        raise misfit(label, f"a reward must be one number, not the vector {reward!r:.60}")
    try:
        state, number = _copied(state), float(np.array(reward, float).item())
    except TypeError, ValueError:
        raise misfit(label, f"a state and a reward must be numbers, not {step[:2]!r:.80}") from None
    if not math.isfinite(number):
        shown = "NaN" if math.isnan(number) and reward is not None else reward
        raise misfit(label, f"a reward must be a finite number, not {shown}")
    kept = {key: _copied(info[key]) for key in ("is_success", "action_mask") if key in info}
    return state, number, bool(terminated), bool(truncated), kept


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(part) for key, part in value.items()}
    return tuple(map(_copied, value)) if isinstance(value, tuple | list) else np.array(value)


def _check_state(state: Any, world: World, label: str) -> None:
    form = world.own_form
    try:
        parts = [np.array(part, float) for (part,) in form.take_apart([state])]
    except _UNFIT:
        problem = f"a state must be numbers, in the form of its space, not {state!r:.80}"
        raise misfit(label, problem) from None
    for leaf, part in zip(form.leaves(), parts, strict=True):
        what, shown = f"a state's {leaf.name!r}" if leaf.name else "a state", part.ravel()[:20]
        if part.size != leaf.size:
            shape = tuple(leaf.shape)
            raise misfit(label, f"{what} must have the shape {shape}, not {part.size} numbers")
        if not np.isfinite(part).all():
            raise misfit(label, f"{what} must be finite numbers, not {shown.tolist()!r:.80}")
        rounds = world.is_vector or np.dtype(leaf.dtype).kind == "f"
        if not (rounds or np.array_equal(part.astype(leaf.dtype), part)):
            raise misfit(label, f"{what} must fit {leaf.dtype}, unlike {shown.tolist()!r:.80}")
    flat = np.concatenate(parts, axis=None)
    if world.discrete and _outside(flat, world):
        low, high, given = (
            ", ".join(f"{x:g}" for x in own) for own in (world.low, world.high, flat)
        )
        kind = "discrete" if form.shape or form.parts else f"Discrete({world.span[0] + 1:.0f})"
        raise misfit(
            label,
            f"the state {given} is outside its observation space: {kind}, from {low} to {high}",
        )


def check_mask(info: Any, world: World, label: str) -> None:
    if "action_mask" not in info:
        raise Fault(f"task.mask is set, but the {label} has no 'action_mask' in its info")
    if np.size(mask := info["action_mask"]) != world.actions or not np.any(mask):
        raise Fault(
            f"the {label} must give an action_mask of {world.actions} flags, with at least one "
            f"set, not {np.ravel(mask).tolist()!r:.80}"
        )


def _outside(states: Array, world: World) -> bool:
    return bool((np.rint(states).clip(world.low, world.high) != states).any())


def misfit(label: str, problem: str) -> Fault:
    return Fault(f"the {label} does not keep to Gymnasium's interface: {problem}")
