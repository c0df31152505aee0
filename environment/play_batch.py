"""Plays one batch from start to end, over any transport."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import UNSET

from ..protocol import referee_setup
from ..protocol.errors import Fault
from ..protocol.messages import VERSION, Begin, Done, Progress
from ..protocol.referee import RuleViolation
from ..protocol.roles import StudentFactory, TeacherFactory
from ..protocol.specs import Batch, Brief
from ..protocol.support.jit import bind
from ..protocol.tick import blank_replies, fused_ticks, tick
from .tasks import TASKS

REPORT_EVERY = 0.25  # seconds


def play_batch(
    batch: Batch,
    make_student: StudentFactory,
    make_teachers: Sequence[TeacherFactory],
    fused: bool,
    poll_health: Callable[[], None] = lambda: None,
) -> Iterator[Progress | Done]:
    """Report sessions as they finish. Those that finished before a fault are reported too.

    `poll_health` is called between ticks now and then, and may raise a fault.
    """
    settings = TASKS.load(batch.task)
    world, alone = settings.world(), UNSET if batch.alone is None else batch.alone

    def begin(brief: Brief) -> Begin:
        return Begin(0, VERSION, world, batch.episodes, batch.look_ahead, brief, alone=alone)

    def progress() -> Iterator[Progress]:
        fresh = referee_setup.finished_lanes(referee) & ~reported
        reported[fresh] = True
        for part in referee_setup.records_of(referee, fresh):
            yield Progress(0, int(referee.status[0].episodes_played), part)

    with settings.build(batch.seeds, batch.look_ahead) as task:
        student = make_student(begin(batch.student))
        teachers = [make(begin(b)) for make, b in zip(make_teachers, batch.teachers, strict=True)]
        referee = referee_setup.make_referee(batch, world, [teacher.join for teacher in teachers])
        lanes = len(batch.seeds)
        reported = np.zeros(lanes, bool)

        teacher_roles, replies = tuple(teacher.role for teacher in teachers), blank_replies(lanes)
        if fused:
            advance = partial(fused_ticks, referee, task, student.role, teacher_roles, replies)
        else:
            roles = bind(task), bind(student.role), tuple(map(bind, teacher_roles))
            advance = partial(tick, bind(referee), *roles, replies)
        try:
            while lanes:
                due = time.monotonic() + REPORT_EVERY
                while lanes and time.monotonic() < due:
                    lanes = advance(lanes)
                poll_health()
                yield from progress()
        except RuleViolation as violation:
            yield from progress()
            raise referee_setup.explain(violation, referee, batch) from None
        except Fault:
            yield from progress()
            raise
    counts = referee_setup.message_counts(referee)
    yield Done(0, counts, student.keep(), [teacher.keep() for teacher in teachers])
