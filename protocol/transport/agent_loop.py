"""The agent's side of the protocol: connects, and answers the environment until told to stop."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec.structs import replace

from .. import rows
from ..errors import BadInput, Fault, minding_memory
from ..messages import (
    VERSION,
    Advise,
    AgentRole,
    Announce,
    Begin,
    Consult,
    End,
    Error,
    Hello,
    Join,
    Kept,
    Observe,
    Step,
    Stop,
)
from ..roles import StudentFactory, TeacherFactory, wants_frames
from ..support.arrays import Array
from ..support.jit import bind
from ..tick import blank_replies
from .connection import IDLE, Connection, Context
from .heartbeat import heartbeat


def serve_student(
    connection: Connection, factory: StudentFactory, max_lanes: int | None = None
) -> None:
    for begin in batches(connection, "student", max_lanes):
        student, keep = factory(begin)
        student = bind(student)
        lanes = len(begin.brief.lanes)
        shown = _Inbox(lanes, begin.observation_row)
        advised = _Inbox(lanes, rows.ADVICE)
        announcements, _, steps, _ = blank_replies(lanes)
        seen = shown.read(b"")
        connection.send(Join(begin.seq))

        while not isinstance(request := connection.receive(), End):
            if isinstance(request, Observe) and request.announce:
                seen = shown.read(request.rows)
                student.announce(seen, answers := announcements[: len(seen)])
                connection.send(Announce(request.seq, answers.tobytes()))
                continue
            if isinstance(request, Observe):
                seen = shown.read(request.rows)
                student.act(seen, answers := steps[: len(seen)])
            elif isinstance(request, Advise):
                student.follow(seen, advised.read(request.rows), answers := steps[: len(seen)])
            else:
                raise connection.unexpected(request, "observe, advise or end")
            connection.send(Step(request.seq, answers.tobytes()))
        connection.send(Kept(request.seq, keep()))
        del student, keep  # or two batches' weights would be in memory at once


def serve_teacher(
    connection: Connection, factory: TeacherFactory, max_lanes: int | None = None
) -> None:
    for begin in batches(connection, "teacher", max_lanes):
        teacher, join, keep = factory(begin)
        teacher = bind(teacher)
        asked = _Inbox(len(begin.brief.lanes), begin.question_row)
        _, advice, _, expert_calls = blank_replies(len(begin.brief.lanes))
        connection.send(replace(join, seq=begin.seq))

        while not isinstance(request := connection.receive(), End):
            if not isinstance(request, Consult):
                raise connection.unexpected(request, "consult or end")
            questions = asked.read(request.rows)
            answers, calls = advice[: len(questions)], expert_calls[: len(questions)]
            teacher.advise(questions, answers, calls)
            frames = not begin.frame or wants_frames(teacher)
            connection.send(Advise(request.seq, answers.tobytes(), calls.tobytes(), frames))
        connection.send(Kept(request.seq, keep()))
        del teacher, keep


def batches(connection: Connection, role: AgentRole, max_lanes: int | None) -> Iterator[Begin]:
    connection.send(Hello(0, VERSION, role, max_lanes))
    connection.allow(IDLE)
    while not isinstance(request := connection.receive(), Stop):
        if not isinstance(request, Begin):
            raise connection.unexpected(request, "begin or stop")
        yield request


class _Inbox:
    """Turns a message's bytes into rows, in a buffer of the type that kernels are compiled for."""

    def __init__(self, lanes: int, row: np.dtype[Any]) -> None:
        self.rows = np.zeros(lanes, row)
        self.bytes = self.rows.view("u1").data
        self.row_size = row.itemsize

    def read(self, data: bytes) -> Array:
        self.bytes[: len(data)] = data
        return self.rows[: len(data) // self.row_size]


ENDPOINT = "TUTELAGE_ENDPOINT"
"""The environment variable that tells an agent where to connect."""


@contextmanager
def as_started_agent() -> Iterator[Connection]:
    """The connection to the environment, for an agent that Tutelage started."""
    if ENDPOINT not in os.environ:
        sys.exit(
            f"{ENDPOINT} is not set. Tutelage starts this program: name it as the `command` of "
            "an external agent in an experiment, or give it to `tutelage check`."
        )
    connection = Connection("environment", IDLE)
    connection.connect(os.environ[ENDPOINT])
    try:
        with reporting_to(connection):
            yield connection
    except BadInput, Fault:
        sys.exit(1)  # the environment has been told why


@contextmanager
def reporting_to(connection: Connection) -> Iterator[None]:
    """Tell the peer whenever this process compiles, and why it gives up if it does."""
    try:
        with heartbeat(connection), minding_memory("agent"):
            yield
    except (BadInput, Fault) as error:
        connection.offer(Error.of(error))
        raise
    finally:
        close_all(connection)


def close_all(*connections: Connection) -> None:
    """Close the last connections of this process, and let their last messages leave."""
    for connection in connections:
        connection.close()
    Context.instance().destroy(linger=500)
