"""The rows that messages carry: one packed, little-endian record for each lane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .support.arrays import layout
from .world import World

NO_ACTION = -1
DIVERGED = -(2**31) + 1  # a student's step at an episode's end, if its values have blown up
UNKNOWN = -1  # in a record of an episode
UNKNOWN_BYTE = 255  # as a task's `success`, or a teacher's count of calls to its expert

_MOMENT = (
    ("lane", "<u4"),
    ("episode", "<i4"),
    ("step", "<i4"),  # steps taken so far: 0 shows the start of an episode
    ("terminated", "u1"),
    ("truncated", "u1"),
    ("success", "u1"),
)

ANNOUNCEMENT = layout(("action", "<i4"), ("asks", "<i4"))
ADVICE = layout(("action", "<i4"), ("worse", "<i4"))  # with `worse`, a pair: action beats worse
STEP = layout(("action", "<i4"))

EPISODE = layout(
    ("lane", "<i4"),
    ("episode", "<i4"),
    ("steps", "<i4"),
    ("reward", "<f8"),
    ("terminated", "u1"),
    ("success", "i1"),
    ("advice", "<i4"),
    ("watched", "<i4"),
    ("look_aheads", "<i4"),
    ("expert_calls", "<i4"),
    ("diverged", "i1"),
    ("total_steps", "<i8"),
    ("unfinished", "u1"),
)


# The fields that every task's rows start with. The referee reads no others.
OBSERVATION_HEAD = (*_MOMENT, ("evaluating", "u1"), ("reward", "<f8"))
QUESTION_HEAD = (
    *_MOMENT,
    ("open", "u1"),
    ("reward", "<f8"),
    ("previous", "<i4"),
    ("announced", "<i4"),
    ("remaining", "<i8"),
)
LEDGER_HEAD = (
    ("lane", "<i4"),
    ("episode", "<i4"),
    ("step", "<i4"),
    ("giver", "<i4"),
    ("announced", "<i4"),
    ("advised", "<i4"),
    ("worse", "<i4"),
    ("remaining", "<i8"),
)


def observation(world: World, look_ahead: bool = False, in_steps: bool = False) -> np.dtype[Any]:
    """What the student sees. With look-ahead, also where each action would lead."""
    ahead = (
        ("successors", "<f8", (world.actions, world.dimensions)),
        ("goals", "u1", (world.actions,)),
    )
    return layout(*OBSERVATION_HEAD, *shown(world, in_steps), *(ahead if look_ahead else ()))


def question(world: World, in_steps: bool = False, frame: Sequence[int] = ()) -> np.dtype[Any]:
    """What a teacher sees. It may advise only where `open` is set."""
    return layout(*QUESTION_HEAD, *shown(world, in_steps), ("frame", "u1", tuple(frame) or (0,)))


def shown(world: World, in_steps: bool) -> tuple[tuple[Any, ...], ...]:
    """What both agents are shown. A field that a batch does not use has no elements."""
    return (
        ("state", *world.state_type),
        ("mask", "u1", (world.actions * world.masked,)),
        ("total_steps", "<i8", (int(in_steps),)),
    )


def ledger_entry(world: World, with_state: bool = True) -> np.dtype[Any]:
    state, mask, _ = shown(world, False)
    return layout(*LEDGER_HEAD, *([state, mask] if with_state else []))
