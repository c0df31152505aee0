"""Packs sessions into batches, so that conditions share lanes and processes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ..agents.students.base import StudentSettings
from ..environment.tasks.base import TaskSettings
from .course import Course, Pairing, Slot, Transport

LANES = 1024  # messages then cost less than the steps that they carry
PYTHON_LANES = 128  # a task in Python gets there sooner, and its lanes crowd the cache
FUSED_LANES = 16  # with no messages to share, few enough lanes to stay in cache
BATCH_BYTES = 256 * 2**20


def pack(
    course: Course, slots: Sequence[Slot], workers: int, lanes: int | None, transport: Transport
) -> Iterator[list[Slot]]:
    """Split slots into batches of even size that keep every worker busy. Classes stay whole."""
    by_pairing: dict[Pairing, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_pairing[slot.pairing].append(slot)
    groups: dict[Hashable, list[Pairing]] = defaultdict(list)
    for pairing in by_pairing:
        groups[_compatibility(pairing, course.transport_for(pairing, transport))].append(pairing)

    for pairings in groups.values():
        members = [slot for pairing in pairings for slot in by_pairing[pairing]]
        affordable = BATCH_BYTES // max(map(course.bytes_per_lane, pairings))
        usual = LANES if course.task.model() is not None else PYTHON_LANES
        fused = course.transport_for(pairings[0], transport) == "fused"
        usual = FUSED_LANES if fused else usual
        most = max((lanes or min(usual, affordable)) // pairings[0].class_size, 1)
        share = math.ceil(workers * len(members) / len(slots))
        if not (fused or lanes or any(pairings[0].programs)):
            sessions = len(members) * pairings[0].class_size
            share = min(share, max(sessions // fewest_lanes(course.task, pairings[0].student), 1))
        count = min(math.ceil(len(members) / most / share) * share, len(members))
        # Dealt like cards, so that each batch has its share of the long conditions.
        yield from (members[first::count] for first in range(count))


def fewest_lanes(task: TaskSettings, student: StudentSettings) -> int:
    """A trio with fewer would take nearly as long, so more trios would only use more memory."""
    return student.fewest_lanes if task.model() is not None else 1


def _compatibility(pairing: Pairing, transport: Transport) -> Hashable:
    """A compiled loop holds one kind of teacher; a teacher's process holds any number."""
    rules = [tutor.shape for tutor in pairing.tutors]
    student = pairing.student.shape(), pairing.student.looks_ahead()
    return student, pairing.programs, pairing.class_size, transport == "fused" and tuple(rules)
