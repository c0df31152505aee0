"""One worker's place to play batches, over any transport."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...agents.students import seat_student
from ...agents.teachers import seat_teacher
from ...environment import lesson
from ...protocol import rows
from ...protocol.batch import Arrays
from ...protocol.compiled import Array
from ...protocol.errors import BadInput, Fault
from ...protocol.messages import Done, Finished, Progress
from ..course import Course, Slot, Transport, lanes_of
from .trio import Programs, Trio, Venue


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

    def mean_rewards(self, lanes: int) -> Array:
        """Each lane's, for an episode."""
        means: Array = self.whole().episodes["reward"].reshape(lanes, -1).mean(1)
        return means


@dataclass
class Classroom:
    venue: Venue
    count_episodes: Callable[[int], None] = lambda count: None
    stopping: threading.Event = field(default_factory=threading.Event)
    trio: Trio | None = None
    lost: str | None = None  # the fault that ended a served trio, which cannot be started again

    def play(self, course: Course, slots: Sequence[Slot], transport: Transport) -> Outcome:
        transport = course.transport_for(slots[0].pairing, transport)
        finished: list[tuple[int, Finished]] = []  # each with the first lane of its part
        endings: list[Done] = []
        fault, first_lane = None, 0
        try:
            for part in self._parts(slots) if transport == "zmq" else [slots]:
                played = 0
                for report in self._reports(course, part, transport):
                    if isinstance(report, Done):
                        endings.append(report)
                        continue
                    finished.append((first_lane, report.finished))
                    self.count_episodes(report.episodes_played - played)
                    played = report.episodes_played
                    if self.stopping.is_set():
                        raise Fault("the run was stopped")
                first_lane += len(lanes_of(part))
        except Fault as error:
            self.close()
            fault = str(error)
            self.lost = fault if self.venue.environment else None
        return Outcome(
            _records(finished, "episodes", rows.EPISODE),
            _records(finished, "evaluations", rows.EPISODE),
            _records(finished, "ledger", rows.ledger_entry(course.world.dimensions)),
            _together(endings) if fault is None else None,
            fault,
        )

    def warm_up(self) -> None:
        """Start a built-in trio now, so that it loads while the run is being prepared."""
        self.open(((), ()))

    def open(self, programs: Programs) -> Trio:
        """A trio of these programs. One trio plays many batches, and a served one plays all."""
        if self.lost:
            raise Fault(self.lost)
        if self.trio is None or (self.trio.programs != programs and not self.venue.environment):
            self.close()
            self.trio = Trio(programs, self.venue, self.stopping)
        return self.trio

    def close(self) -> None:
        trio, self.trio = self.trio, None
        if trio is not None:
            trio.close()

    def _parts(self, slots: Sequence[Slot]) -> list[Sequence[Slot]]:
        """The slots, in parts that every agent can take at once."""
        pairing = slots[0].pairing
        limits = self.open(pairing.programs).max_lanes()
        if not limits:
            return [slots]
        agent = min(limits, key=limits.__getitem__)
        size = limits[agent] // pairing.class_size
        if size == 0:
            raise BadInput(
                f"the {agent} says max_lanes = {limits[agent]}, but a class of "
                f"{pairing.class_size} shares one budget, and so must be played at once"
            )
        return [slots[first : first + size] for first in range(0, len(slots), size)]

    def _reports(
        self, course: Course, slots: Sequence[Slot], transport: Transport
    ) -> Iterator[Progress | Done]:
        batch = course.batch(slots)
        if transport == "zmq":
            return self.open(slots[0].pairing.programs).play(batch)
        teachers = [seat_teacher] * len(batch.teachers)
        return lesson.play(batch, seat_student, teachers, transport == "fused")


def _records(finished: list[tuple[int, Finished]], table: str, row: np.dtype[np.void]) -> Array:
    """In lane order, and in the order of their making within a lane."""
    chunks = [getattr(report, table) for _, report in finished]
    records = np.frombuffer(bytearray().join(chunks), row)
    first_lanes = np.array([first for first, _ in finished], np.int32)
    records["lane"] += first_lanes.repeat([len(chunk) // row.itemsize for chunk in chunks])
    return records[np.argsort(records["lane"], kind="stable")]


def _together(endings: list[Done]) -> Done:
    """The parts' last reports as one. What agents hand back has a row for each lane."""
    if len(endings) == 1:
        return endings[0]

    def joined(parts: Sequence[Arrays]) -> Arrays:
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    messages: Counter[str] = Counter()
    for done in endings:
        messages.update(done.messages)
    teachers = [joined(parts) for parts in zip(*(done.teachers for done in endings), strict=True)]
    return Done(0, dict(messages), joined([done.student for done in endings]), teachers)
