"""Says what is wrong with a step that does not keep to Gymnasium's interface."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...protocol.errors import Fault
from ...protocol.specs import StateForm
from ...protocol.support.arrays import Array

Step = tuple[Any, Any, Any, Any, Any]
"""A state, a reward, terminated, truncated and `info`, as the environment gave them."""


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
        state, number = np.array(state, float).ravel(), float(np.array(reward, float).item())
    except (TypeError, ValueError):
        raise misfit(label, f"a state and a reward must be numbers, not {step[:2]!r:.80}") from None
    if not math.isfinite(number):
        shown = "NaN" if math.isnan(number) and reward is not None else reward
        raise misfit(label, f"a reward must be a finite number, not {shown}")
    success = {"is_success": bool(info["is_success"])} if "is_success" in info else {}
    return state, number, bool(terminated), bool(truncated), success


def check_state(
    state: Array, form: StateForm, space: tuple[Array, Array] | None, label: str
) -> None:
    """`space` is the lowest and the highest state, if states are discrete."""
    if state.size != math.prod(form.shape):
        raise misfit(
            label, f"a state must have the shape {tuple(form.shape)}, not {state.size} numbers"
        )
    if not np.isfinite(state).all():
        raise misfit(label, f"a state must be finite numbers, not {state.tolist()!r:.80}")
    if space is not None and outside(state, *space):
        low, high, shown = (", ".join(f"{x:g}" for x in own) for own in (*space, state))
        kind = f"Discrete({space[1][0] - space[0][0] + 1:.0f})" if not form.shape else "discrete"
        raise misfit(
            label,
            f"the state {shown} is outside its observation space: {kind}, from {low} to {high}",
        )


def outside(states: Array, low: Array, high: Array) -> bool:
    return bool((np.rint(states).clip(low, high) != states).any())


def misfit(label: str, problem: str) -> Fault:
    return Fault(f"the {label} does not keep to Gymnasium's interface: {problem}")
