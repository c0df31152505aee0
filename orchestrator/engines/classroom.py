"""One worker's place to play batches, over any transport."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...agents.students import seat_student
from ...agents.teachers import seat_teacher
from ...environment import lesson
from ...protocol import rows
from ...protocol.compiled import Array
from ...protocol.errors import Fault
from ...protocol.messages import Done, Finished, Progress
from ..batching import Course, Slot, Transport
from .trio import Trio


@dataclass
class Outcome:
    """The records of a batch's finished sessions. After a fault, these may not be all."""

    episodes: Array
    evaluations: Array
    ledger: Array
    done: Done | None
    fault: str | None

    def whole(self) -> "Outcome":
        if self.fault is not None:
            raise Fault(self.fault)
        return self


@dataclass(frozen=True)
class Venue:
    """How a run's trios are set up. None of it changes a result."""

    deadline: float
    folder: Path  # where users' programs start
    record: Path | None = None  # a folder for a record of every message
    environment: str | None = None  # the address of an environment that is served elsewhere
    keys: Path | None = None  # the folder of keys for that address


@dataclass
class Classroom:
    venue: Venue
    count_episodes: Callable[[int], None] = lambda count: None
    stopping: threading.Event = field(default_factory=threading.Event)
    trio: Trio | None = None

    def play(self, course: Course, slots: Sequence[Slot], transport: Transport) -> Outcome:
        finished: list[Finished] = []
        done, fault, played = None, None, 0
        try:
            for report in self._reports(course, slots, transport):
                if isinstance(report, Done):
                    done = report
                    continue
                if report is not None:
                    finished.append(report.finished)
                    self.count_episodes(report.episodes_played - played)
                    played = report.episodes_played
                if self.stopping.is_set():
                    raise Fault("the run was stopped")
        except Fault as error:
            self.close()
            fault = str(error)
        entry = rows.ledger_entry(course.world.dimensions)
        return Outcome(
            _records(b"".join(part.episodes for part in finished), rows.EPISODE),
            _records(b"".join(part.evaluations for part in finished), rows.EPISODE),
            _records(b"".join(part.ledger for part in finished), entry),
            done,
            fault,
        )

    def warm_up(self) -> None:
        """Start a built-in trio now, so that it loads while the run is being prepared."""
        self.open(((), ()))

    def open(self, programs: tuple[tuple[str, ...], ...]) -> Trio:
        """A trio of these programs. One trio plays many batches."""
        if self.trio is None or self.trio.programs != programs:
            self.close()
            self.trio = Trio(programs, self.venue.deadline, self.venue.folder)
        return self.trio

    def close(self) -> None:
        if self.trio is not None:
            self.trio.close()
            self.trio = None

    def _reports(
        self, course: Course, slots: Sequence[Slot], transport: Transport
    ) -> Iterator[Progress | Done | None]:
        batch, programs = course.batch(slots), slots[0].pairing.programs
        transport = course.transport_for(slots[0].pairing, transport)
        if transport != "zmq":
            teachers = [seat_teacher] * len(batch.teachers)
            return lesson.play(batch, seat_student, teachers, transport == "fused")
        return self.open(programs).play(batch)


def _records(data: bytes, row: np.dtype[np.void]) -> Array:
    """In lane order, and in the order of their making within a lane."""
    records = np.frombuffer(data, row)
    return records[np.argsort(records["lane"], kind="stable")]
