"""Splits sessions into batches, so that conditions share processes, and gives each a transport."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple, Self, cast, get_args

import numpy as np

from ...agents.experts import is_compiled
from ...agents.students.base import StudentSettings
from ...environment.tasks.base import TaskSettings
from ...protocol import rows
from ...protocol.errors import BadInput
from ...protocol.messages import MAX_BYTES
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.settings import program_name
from ..processes.cores import usable_cores, usable_memory
from .pairings import Pairing, Programs, SessionConfig, SessionSet

LANES = 1024  # messages then cost less than the steps that they carry
PYTHON_LANES = 128  # a task in Python gets there sooner, and its lanes crowd the cache
ISOLATED_LANES = 16  # each is a process
FUSED_LANES = 16  # with no messages to share, few enough lanes to stay in cache
MAX_WORKERS, MAX_LANES = 1024, 65_536
BATCH_BYTES = 256 * 2**20
USUAL_MESSAGE = 2**19  # bytes; a larger one falls out of the cache between its copies
FRAME_BYTES = 2**22  # a guess, since only the environment knows

Chosen = Literal["zmq", "direct", "fused"]
Transport = Chosen | Literal["colocated"]


class Packing(NamedTuple):
    """What the caller would like. None of it changes a result."""

    transport: Chosen = "fused"
    lanes: int | None = None
    short: bool = False  # too little play to repay the compiling of a fused loop

    @classmethod
    def chosen(cls, transport: str, lanes: int | None, workers: int | None) -> Self:
        for name, value, most in (("workers", workers, MAX_WORKERS), ("lanes", lanes, MAX_LANES)):
            if value is not None and not (isinstance(value, int) and 1 <= value <= most):
                raise BadInput(f"{name} = {value!r}: expected a whole number from 1 to {most:,}")
        if transport not in get_args(Chosen):
            raise BadInput(f"transport = {transport!r}: choose from zmq, direct, fused")
        return cls(cast(Chosen, transport), lanes)


def pack(
    config: SessionConfig,
    sets: Sequence[SessionSet],
    packing: Packing,
    workers: int,
    max_lanes: Callable[[Programs], dict[str, int]],
) -> Iterator[tuple[Array, Transport]]:
    """Batches of even size that keep every worker busy, for `refs_in`. Classes stay whole."""
    groups: dict[tuple[Transport, Hashable], list[int]] = defaultdict(list)
    for place, (pairing, sessions, _) in enumerate(sets):
        if len(sessions):
            transport = _transport(config, pairing, packing)
            groups[transport, _batch_key(config, pairing, transport)].append(place)

    total = sum(len(own.sessions) for own in sets)
    for (transport, _), places in groups.items():
        pairings, numbers, _ = zip(*(sets[place] for place in places), strict=True)
        members = np.c_[np.repeat(places, list(map(len, numbers))), np.concatenate(numbers)]
        first, lanes = pairings[0], _lanes(config, pairings, packing.lanes, transport, workers)
        share = math.ceil(workers * len(members) / total)
        if any(first.programs):
            lanes = _within_limits(lanes, first.class_size, max_lanes(first.programs))
        elif transport != "fused" and not packing.lanes:
            trios = len(members) * first.class_size // fewest_lanes(config.task, first.student)
            share = min(share, max(trios, 1))
        size = max(lanes // first.class_size, 1)
        count = min(math.ceil(len(members) / size / share) * share, len(members))
        # Every count-th session, so that each batch has its share of the long conditions.
        yield from ((members[start::count], transport) for start in range(count))


def fewest_lanes(task: TaskSettings, student: StudentSettings) -> int:
    """A trio with fewer would take nearly as long, so more trios would only use more memory."""
    return student.fewest_lanes if task.model() is not None else 1


def _transport(config: SessionConfig, pairing: Pairing, packing: Packing) -> Transport:
    """Programs and isolated code need processes, and only compiled roles can be fused."""
    if any(pairing.programs) or _isolated(config, pairing):
        return "zmq"
    if packing.transport != "fused":
        return packing.transport
    experts = [teacher.files["expert"].arrays for teacher in pairing.teachers]
    if not (pairing.student.compiled and all(map(is_compiled, experts))):
        return "zmq"
    kinds = {teacher.batch_key for teacher in pairing.teachers}
    if config.task.model() is None or config.film is not None or len(kinds) > 1:
        return "colocated"
    return "direct" if packing.short else "fused"


def _isolated(config: SessionConfig, pairing: Pairing) -> frozenset[str]:
    return config.isolated & (pairing.code | {TASK_CODE})


def _lanes(
    config: SessionConfig,
    pairings: Sequence[Pairing],
    wanted: int | None,
    transport: Transport,
    workers: int,
) -> int:
    """The most in a batch. What the user wants gives way to memory and to the size of a message."""
    size, isolated = max(map(config.bytes_per_lane, pairings)), _isolated(config, pairings[0])
    if isolated & set(map(program_name, pairings[0].programs)):
        return 1
    usual = LANES if config.task.model() is not None else PYTHON_LANES
    row = FRAME_BYTES if pairings[0].sees_frames else rows.question(config.world).itemsize
    usual = min(usual, USUAL_MESSAGE // row, pairings[0].student.most_lanes)
    return min(
        wanted or min(FUSED_LANES if transport == "fused" else usual, BATCH_BYTES // size),
        usable_memory() // (2 * min(workers, usable_cores()) * size),
        MAX_BYTES // (2 * row),
        MAX_BYTES // size if config.keeps(pairings[0].student) else MAX_LANES,
        ISOLATED_LANES if isolated else MAX_LANES,
    )


def _batch_key(config: SessionConfig, pairing: Pairing, transport: Transport) -> Hashable:
    """A compiled loop holds one kind of teacher; a teacher's process holds any number."""
    teachers = transport == "fused" and tuple(teacher.batch_key for teacher in pairing.teachers)
    own = pairing.student
    student = own.batch_key(), own.looks_ahead(), own.needs(), pairing.sees_frames
    return student, pairing.programs, pairing.class_size, teachers, _isolated(config, pairing)


def _within_limits(lanes: int, class_size: int, limits: dict[str, int]) -> int:
    for agent, limit in limits.items():
        if limit < class_size:
            raise BadInput(
                f"the {agent} says max_lanes = {limit}, but a class of {class_size} shares one "
                "budget, and so must be played at once"
            )
    return min([lanes, *limits.values()])
