"""The agent's side of the protocol: answers the environment's requests until told to stop."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from . import rows
from .compiled import Array, bind
from .link import IDLE, Link
from .messages import (
    VERSION,
    Advise,
    AgentRole,
    Announce,
    Begin,
    Consult,
    End,
    Hello,
    Join,
    Kept,
    Observe,
    Step,
    Stop,
)
from .roles import SeatStudent, SeatTeacher
from .tick import blank_replies


def attend_as_student(link: Link, seat: SeatStudent, max_lanes: int | None = None) -> None:
    for begin in _batches(link, "student", max_lanes):
        student, keep = seat(begin)
        student = bind(student)
        lanes, successors = len(begin.brief.lanes), begin.world.actions * begin.look_ahead
        shown = _Inbox(lanes, rows.observation(begin.world.dimensions, successors))
        advised = _Inbox(lanes, rows.ADVICE)
        announcements, _, steps = blank_replies(lanes)
        seen = shown.read(b"")
        link.send(Join(begin.seq))

        while not isinstance(request := link.receive(), End):
            if isinstance(request, Observe) and request.announce:
                seen = shown.read(request.rows)
                student.announce(seen, answers := announcements[: len(seen)])
                link.send(Announce(request.seq, answers.tobytes()))
                continue
            if isinstance(request, Observe):
                seen = shown.read(request.rows)
                student.act(seen, answers := steps[: len(seen)])
            elif isinstance(request, Advise):
                student.follow(seen, advised.read(request.rows), answers := steps[: len(seen)])
            else:
                raise link.unexpected(request, "observe, advise or end")
            link.send(Step(request.seq, answers.tobytes()))
        link.send(Kept(request.seq, keep()))
        del student, keep  # or two batches' weights would be in memory at once


def attend_as_teacher(link: Link, seat: SeatTeacher, max_lanes: int | None = None) -> None:
    for begin in _batches(link, "teacher", max_lanes):
        teacher, join, keep = seat(begin)
        teacher = bind(teacher)
        asked = _Inbox(len(begin.brief.lanes), rows.question(begin.world.dimensions))
        advice = blank_replies(len(begin.brief.lanes)).advice
        link.send(replace(join, seq=begin.seq))

        while not isinstance(request := link.receive(), End):
            if not isinstance(request, Consult):
                raise link.unexpected(request, "consult or end")
            questions = asked.read(request.rows)
            teacher.advise(questions, answers := advice[: len(questions)])
            link.send(Advise(request.seq, answers.tobytes()))
        link.send(Kept(request.seq, keep()))
        del teacher, keep


def _batches(link: Link, role: AgentRole, max_lanes: int | None) -> Iterator[Begin]:
    link.send(Hello(0, VERSION, role, max_lanes))
    link.allow(IDLE)
    while not isinstance(request := link.receive(), Stop):
        if not isinstance(request, Begin):
            raise link.unexpected(request, "begin or stop")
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
