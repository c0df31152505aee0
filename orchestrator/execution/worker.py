"""A worker plays one batch at a time, over any transport. A pool lends workers to threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...agents.students import make_student
from ...agents.students.base import Needs
from ...agents.teachers import make_teacher
from ...environment.play_batch import play_batch
from ...protocol import rows, rules
from ...protocol.errors import Fault, minding_memory
from ...protocol.messages import Done, Finished, Progress
from ...protocol.specs import Batch
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import TASK_CODE, Note, watching_this_thread
from .admission import admitted
from .batching import Transport
from .outcome import Outcome
from .pairings import Pairing, Programs, SessionConfig, SessionRef, lanes_of
from .trio import LaunchOptions, Trio


class SharedGenerator(Fault):
    """Users' code drew from a global generator, although no survey had seen it do so."""

    code: set[str]  # the names of all that may have


@dataclass
class Worker:
    launch: LaunchOptions
    count_played: Callable[[int], None] = lambda count: None
    stopping: threading.Event = field(default_factory=threading.Event)
    trio: Trio | None = None
    lost: Fault | None = None  # the fault that ended a served trio, which cannot be started again
    notes: list[Note] = field(default_factory=list)  # on users' files, not yet handed over

    def play(
        self, config: SessionConfig, refs: Sequence[SessionRef], transport: Transport
    ) -> Outcome:
        finished: list[Finished] = []
        done, fault, played = None, None, 0
        # A served program cannot be started again, so nothing is gained by stopping it at a draw.
        alone = True if len(refs) == 1 else None if self.launch.environment else False
        batch = config.batch(refs, alone)
        needs_done = batch.student.keep
        try:
            for report in self._reports(batch, refs[0].pairing, transport):
                if isinstance(report, Done):
                    done = report
                    continue
                finished.append(report.finished)
                needs_done |= report.needs_done
                now = report.steps_played if config.in_steps else report.episodes_played
                self.count_played(now - played)
                played = now
                if self.stopping.is_set():
                    raise Fault("the run was stopped")
        except Fault as error:
            fault = self._failed(error)
            if fault.rule == rules.STANDS_ALONE and not self.lost:
                code = {name for ref in refs for name in ref.pairing.code}
                fault = SharedGenerator(str(fault))
                fault.code = {TASK_CODE} if error.role == "task" else code
        over = [lane for part in finished for lane in part.lanes if done or not needs_done]
        return Outcome(
            np.array([(ref.tag, ref.session) for ref in lanes_of(refs)], np.int32),
            records_of([part.episodes for part in finished], rows.EPISODE, over),
            records_of([part.evaluations for part in finished], rows.EPISODE, over),
            records_of([part.ledger for part in finished], config.ledger_entry, over),
            done,
            fault,
            not refs[0].pairing.student.program(),
        )

    def max_lanes(self, programs: Programs) -> dict[str, int]:
        """The agents among these programs that take only so many lanes at once."""
        try:
            return self.open(programs).max_lanes()
        except Fault as error:
            raise self._failed(error) from None

    def open(self, programs: Programs, cores: int = 1) -> Trio:
        """A trio of these programs. One trio plays many batches, and a served one plays all."""
        if self.lost:
            raise self.lost
        differs = self.trio and (self.trio.programs, self.trio.cores) != (programs, cores)
        if self.trio is None or (differs and not self.launch.environment):
            self.close()
            self.trio = Trio(programs, self.launch, self.stopping, cores)
        return self.trio

    def take_notes(self) -> list[Note]:
        notes, self.notes = self.notes, []
        return notes + (self.trio.group.take_notes() if self.trio and self.trio.group else [])

    def close(self) -> None:
        self.notes = self.take_notes()
        trio, self.trio = self.trio, None
        if trio is not None:
            trio.close()

    def _reports(
        self, batch: Batch, pairing: Pairing, transport: Transport
    ) -> Iterator[Progress | Done]:
        if transport in ("zmq", "colocated"):
            cores, memory = pairing.student.needs()
            with admitted(Needs(cores, memory * len(batch.seeds)), self.stopping):
                yield from self.open(pairing.programs, cores).play(batch, transport == "colocated")
            return
        teachers = [make_teacher] * len(batch.teachers)
        with watching_this_thread(self.notes.append), minding_memory("orchestrator"):
            yield from play_batch(batch, make_student, teachers, transport == "fused")

    def _failed(self, fault: Fault) -> Fault:
        self.close()
        self.lost = fault if self.launch.environment else None
        return fault


def records_of(chunks: list[bytes], row: np.dtype[np.void], lanes: list[int]) -> Array:
    """Those of these lanes: in lane order, and in the order of their making within a lane."""
    records = np.frombuffer(b"".join(chunks), row)
    order = np.argsort(records["lane"], kind="stable")
    return records.take(order[np.isin(records["lane"], lanes)[order]])


class WorkerPool:
    def __init__(
        self,
        launch: LaunchOptions,
        count_played: Callable[[int], None],
        kind: type[Worker] = Worker,
    ) -> None:
        self.stopping = threading.Event()
        self._new_worker = partial(kind, launch, count_played, self.stopping)
        self._free: list[Worker] = []
        self._lock = threading.Lock()

    def warm_up(self, trios: int) -> None:
        """Start built-in trios now, so that they load while the run is being prepared."""
        for _ in range(trios):
            self._free.append(self._new_worker())
            self._free[-1].open(((), ()))

    @contextmanager
    def lend(self) -> Iterator[Worker]:
        """The worker that was used last, since its trio is likely to be running still."""
        with self._lock:
            if self.stopping.is_set():
                raise Fault("the run was stopped")
            worker = self._free.pop() if self._free else self._new_worker()
        try:
            yield worker
        finally:
            with self._lock:
                self._free.append(worker)
            if self.stopping.is_set():
                self.close()

    def close(self) -> None:
        """End every trio: those that are idle now, and the others as their jobs stop."""
        with self._lock:
            self.stopping.set()
            while self._free:
                self._free.pop().close()
