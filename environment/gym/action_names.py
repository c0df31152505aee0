"""What an environment's actions are called. Gymnasium has no common way to ask."""

import enum
from typing import Any

_KNOWN = {  # by the class of the environment
    "AcrobotEnv": ["left", "coast", "right"],
    "BlackjackEnv": ["stick", "hit"],
    "CartPoleEnv": ["left", "right"],
    "CliffWalkingEnv": ["up", "right", "down", "left"],
    "FrozenLakeEnv": ["left", "down", "right", "up"],
    "LunarLander": ["coast", "left", "up", "right"],
    "MountainCarEnv": ["left", "coast", "right"],
    "TaxiEnv": ["down", "up", "right", "left", "pick up", "drop off"],
}


def action_names(environment: Any) -> tuple[str, ...]:
    """Nothing if they are unknown, or if a wrapper has changed the actions."""
    inner = environment.unwrapped
    ours = type(inner).__module__.startswith("gymnasium.")
    names = _KNOWN.get(type(inner).__name__, []) if ours else []
    if hasattr(inner, "get_action_meanings"):  # as in ALE
        names = [str(name).lower() for name in inner.get_action_meanings()]
    elif isinstance(getattr(inner, "actions", None), enum.EnumType):  # as in MiniGrid
        names = [action.name for action in inner.actions]
    unchanged = environment.action_space == inner.action_space
    return tuple(names) if unchanged and len(names) == environment.action_space.n else ()
