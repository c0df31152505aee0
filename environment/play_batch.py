"""Plays one batch from start to end, over any transport."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ..protocol import referee_setup
from ..protocol.errors import Fault
from ..protocol.messages import Begin, Done, Finished, Progress
from ..protocol.referee import RuleViolation
from ..protocol.roles import StudentFactory, TeacherFactory
from ..protocol.specs import Batch
from ..protocol.support.jit import bind
from ..protocol.tick import STEPS_AT_ONCE, blank_replies, fused_ticks, tick
from .filming import Filmed, ShownFrames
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
    world = settings.world()

    def progress() -> Iterator[Progress]:
        fresh = referee_setup.finished_lanes(referee) & ~reported
        reported[fresh] = True
        episodes, steps = (
            int(referee.status[0].episodes_played),
            referee_setup.steps_played(referee),
        )
        for part in referee_setup.take_records(referee):
            yield Progress(0, episodes, part, steps)
        yield Progress(0, episodes, Finished(lanes=np.flatnonzero(fresh).tolist()), steps)

    with settings.build(batch) as task:
        frame = settings.frame_shape() if batch.frames else []
        student = make_student(Begin.of(batch, world, batch.student))
        teachers = [
            make(Begin.of(batch, world, brief, frame))
            for make, brief in zip(make_teachers, batch.teachers, strict=True)
        ]
        joins = [teacher.join for teacher in teachers]
        referee, requests = referee_setup.make_referee(batch, world, joins, frame)

        lanes = len(batch.seeds)
        reported, buffers = np.zeros(lanes, bool), (requests, blank_replies(lanes))
        teacher_roles = tuple(teacher.role for teacher in teachers)
        if frame:
            draw = partial(settings.draw, task)
            teacher_roles = tuple(ShownFrames(bind(role), draw) for role in teacher_roles)
        filmed = None if batch.film is None else Filmed(settings, task, lanes, batch.film)
        if fused:
            advance = partial(fused_ticks, referee, task, student.role, teacher_roles, *buffers)
        else:
            roles = filmed or bind(task), bind(student.role), tuple(map(bind, teacher_roles))
            advance = partial(tick, bind(referee), *roles, *buffers)

        try:
            while lanes:
                due, room = time.monotonic() + REPORT_EVERY, referee_setup.STEPS_BETWEEN_REPORTS
                while lanes and room > 0 and time.monotonic() < due:
                    room -= STEPS_AT_ONCE + lanes if fused else lanes
                    lanes = advance(lanes)
                poll_health()
                if filmed and filmed.over.all():
                    lanes = 0
                    referee_setup.end_early(referee)
                yield from progress()
        except RuleViolation as violation:
            yield from progress()
            raise referee_setup.explain(violation, referee, batch) from None
        except Fault:
            yield from progress()
            raise
    counts = referee_setup.message_counts(referee)
    kept = student.keep(), [teacher.keep() for teacher in teachers]
    yield Done(0, counts, *kept, filmed.films if filmed else [])
