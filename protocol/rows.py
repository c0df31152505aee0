"""The rows that messages carry: one packed, little-endian record for each lane."""

from typing import Any

import numpy as np

from .support.arrays import layout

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
)


def observation(dimensions: int, successors: int = 0) -> np.dtype[Any]:
    """What the student sees. With look-ahead, also where each action would lead."""
    ahead = [("successors", "<f8", (successors, dimensions)), ("goals", "u1", (successors,))]
    return layout(
        *_MOMENT,
        ("evaluating", "u1"),
        ("reward", "<f8"),
        ("state", "<f8", (dimensions,)),
        *(ahead if successors else []),
    )


def question(dimensions: int) -> np.dtype[Any]:
    """What a teacher sees. It may advise only where `open` is set."""
    return layout(
        *_MOMENT,
        ("open", "u1"),
        ("reward", "<f8"),
        ("previous", "<i4"),
        ("announced", "<i4"),
        ("remaining", "<i8"),
        ("state", "<f8", (dimensions,)),
    )


def ledger_entry(dimensions: int) -> np.dtype[Any]:
    return layout(
        ("lane", "<i4"),
        ("episode", "<i4"),
        ("step", "<i4"),
        ("giver", "<i4"),
        ("announced", "<i4"),
        ("advised", "<i4"),
        ("worse", "<i4"),
        ("remaining", "<i8"),
        ("state", "<f8", (dimensions,)),
    )
