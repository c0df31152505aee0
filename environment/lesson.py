"""Plays one batch from start to end, over any transport."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ..protocol import books
from ..protocol.batch import Batch, Brief
from ..protocol.compiled import bind
from ..protocol.errors import Fault
from ..protocol.messages import VERSION, Begin, Done, Progress
from ..protocol.referee import Foul
from ..protocol.roles import SeatStudent, SeatTeacher
from ..protocol.tick import blank_replies, fused_ticks, tick
from .tasks import TASKS

REPORT_EVERY = 0.25  # seconds


def play(
    batch: Batch,
    seat_student: SeatStudent,
    seat_teachers: Sequence[SeatTeacher],
    fused: bool,
    look_around: Callable[[], None] = lambda: None,
) -> Iterator[Progress | Done]:
    """Report sessions as they finish. Those that finished before a fault are reported too.

    `look_around` is called between ticks now and then, and may raise a fault.
    """
    settings = TASKS.load(batch.task)
    world = settings.world()

    def begin(brief: Brief) -> Begin:
        return Begin(0, VERSION, world, batch.episodes, batch.look_ahead, brief)

    task = settings.build(batch.seeds, batch.look_ahead)
    student = seat_student(begin(batch.student))
    teachers = [seat(begin(b)) for seat, b in zip(seat_teachers, batch.teachers, strict=True)]
    referee = books.appoint_referee(batch, world, [teacher.join for teacher in teachers])
    lanes = len(batch.seeds)
    reported = np.zeros(lanes, bool)

    def progress() -> Progress:
        fresh = books.finished_lanes(referee) & ~reported
        reported[fresh] = True
        return Progress(0, int(referee.desk[0].episodes_played), books.records_of(referee, fresh))

    tutors, replies = tuple(teacher.role for teacher in teachers), blank_replies(lanes)
    if fused:
        advance = partial(fused_ticks, referee, task, student.role, tutors, replies)
    else:
        roles = bind(task), bind(student.role), tuple(map(bind, tutors))
        advance = partial(tick, bind(referee), *roles, replies)
    try:
        while lanes:
            due = time.monotonic() + REPORT_EVERY
            while lanes and time.monotonic() < due:
                lanes = advance(lanes)
            look_around()
            yield progress()
    except Foul as foul:
        yield progress()
        raise Fault(books.explain(foul, referee, batch)) from None
    except Fault:
        yield progress()
        raise
    yield Done(0, books.message_counts(referee), student.keep(), [t.keep() for t in teachers])
