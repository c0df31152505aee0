"""One tick of the protocol, written once for every transport.

Over `zmq` it runs as Python on stand-ins for far-away agents, over `direct` as Python on the agents
themselves, and over `fused` it is compiled together with them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import rows
from .compiled import Array, inline, kernel
from .referee import ADVISE, ANNOUNCE, Referee
from .roles import Student, Task, Teacher


class Replies(NamedTuple):
    """Where the agents write their answers."""

    announcements: Array
    advice: Array
    steps: Array


def blank_replies(lanes: int) -> Replies:
    return Replies(*(np.zeros(lanes, row) for row in (rows.ANNOUNCEMENT, rows.ADVICE, rows.STEP)))


@inline
def tick(
    referee: Referee,
    task: Task,
    student: Student,
    teachers: Sequence[Teacher],
    replies: Replies,
    lanes: int,
) -> int:
    """Play one step in the `lanes` lanes on the roll. Returns how many are on the next roll."""
    observations, steps = referee.observations[:lanes], replies.steps[:lanes]
    task.advance(observations, referee.actions)
    turn = referee.hear_task()

    announcing = turn == ANNOUNCE
    if announcing:
        announcements = replies.announcements[:lanes]
        student.announce(observations, announcements)
        turn = referee.hear_announcements(announcements)

    while turn == ADVISE:
        seat, count = referee.consulted()
        answers = replies.advice[:count]
        teachers[seat].advise(referee.questions[:count], answers)
        turn = referee.hear_advice(seat, answers)

    if announcing:
        student.follow(observations, referee.advice[:lanes], steps)
    else:
        student.act(observations, steps)
    return referee.hear_steps(steps)


@kernel
def fused_ticks(
    referee: Referee,
    task: Task,
    student: Student,
    teachers: Sequence[Teacher],
    replies: Replies,
    lanes: int,
) -> int:
    """Many ticks in compiled code. It returns now and then, so that a run can be interrupted."""
    steps = 0
    while lanes > 0 and steps < 100_000:
        steps += lanes
        lanes = tick(referee, task, student, teachers, replies, lanes)
    return lanes
