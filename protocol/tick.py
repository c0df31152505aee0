"""One tick of the protocol, written once for every transport.

Over `zmq` it runs as Python on proxies for remote agents, over `direct` as Python on the agents
themselves, and over `fused` it is compiled together with them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import rows
from .referee import ADVISE, ANNOUNCE, Referee
from .roles import Student, Task, Teacher
from .support.arrays import Array
from .support.jit import inline, kernel

STEPS_AT_ONCE = 100_000


class Requests(NamedTuple):
    """The rows that the agents are shown. The referee holds their heads."""

    observations: Array
    questions: Array


class Replies(NamedTuple):
    """Where the agents write their answers."""

    announcements: Array
    advice: Array
    steps: Array
    expert_calls: Array


def blank_replies(lanes: int) -> Replies:
    layouts = rows.ANNOUNCEMENT, rows.ADVICE, rows.STEP, np.dtype(np.uint8)
    return Replies(*(np.zeros(lanes, row) for row in layouts))


@inline
def tick(
    referee: Referee,
    task: Task,
    student: Student,
    teachers: Sequence[Teacher],
    requests: Requests,
    replies: Replies,
    lanes: int,
) -> int:
    """Play one step in the `lanes` lanes that are scheduled. Returns how many play the next."""
    observations, steps = requests.observations[:lanes], replies.steps[:lanes]
    task.advance(observations, referee.actions)
    turn = referee.accept_observations()

    announcing = turn == ANNOUNCE
    if announcing:
        announcements = replies.announcements[:lanes]
        student.announce(observations, announcements)
        turn = referee.accept_announcements(announcements)

    while turn == ADVISE:
        number, count = referee.consulted()
        answers, calls = replies.advice[:count], replies.expert_calls[:count]
        teachers[number].advise(requests.questions[:count], answers, calls)
        turn = referee.accept_advice(number, answers, calls)

    if announcing:
        student.follow(observations, referee.advice[:lanes], steps)
    else:
        student.act(observations, steps)
    return referee.accept_steps(steps)


@kernel
def fused_ticks(
    referee: Referee,
    task: Task,
    student: Student,
    teachers: Sequence[Teacher],
    requests: Requests,
    replies: Replies,
    lanes: int,
) -> int:
    """Many ticks in compiled code. It returns now and then, so that a run can be interrupted."""
    steps = 0
    while lanes > 0 and steps < STEPS_AT_ONCE:
        steps += lanes
        lanes = tick(referee, task, student, teachers, requests, replies, lanes)
    return lanes
