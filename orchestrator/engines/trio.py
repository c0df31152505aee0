"""An environment, a student and the teachers, to which the orchestrator hands batches."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...protocol import network
from ...protocol.batch import Batch
from ...protocol.books import teacher_name
from ...protocol.errors import BadInput, Fault, printable
from ...protocol.keys import Keyring, load_keys
from ...protocol.line import PULSE
from ...protocol.link import IDLE, Link
from ...protocol.messages import VERSION, Done, Error, Message, Open, Play, Progress, Ready, Stop
from ...protocol.record import make_folder
from .cores import claim_core
from .crew import LEAVING, Crew

Programs = tuple[tuple[str, ...], ...]
"""The command of the student and of each teacher; empty for those built in."""


@dataclass(frozen=True)
class Venue:
    """How a run's trios are set up. None of it changes a result."""

    deadline: float
    folder: Path  # where users' programs start
    record: Path | None = None  # a folder for a record of every message
    environment: str | None = None  # the address of an environment that is served elsewhere
    keys: Path | None = None  # the folder of keys for that address
    logs: Path | None = None  # a folder for what the roles print

    def __post_init__(self) -> None:
        if self.environment and self.record:
            raise BadInput("the environment keeps the record: give --record to `tutelage serve`")
        if self.environment or self.keys:
            self.served()

    def served(self) -> tuple[network.Address, Keyring]:
        if not (self.environment and self.keys):
            raise BadInput("--environment and --keys go together: see `tutelage keys`")
        address = network.Address.parse(self.environment)
        return address, load_keys(self.keys, "orchestrator", ["environment"])


def agent_names(teachers: int) -> list[str]:
    return ["student", *map(teacher_name, range(teachers))]


class Trio:
    """Starts the roles here, or connects to those that are served elsewhere."""

    def __init__(self, programs: Programs, venue: Venue, stopping: threading.Event) -> None:
        self.programs, self.venue, self.stopping = programs, venue, stopping
        self.agents = dict(zip(agent_names(len(programs) - 1), programs, strict=True))
        self.crew: Crew | None = None
        self.limits: dict[str, int] | None = None
        self.idle = True
        with ExitStack() as stack:
            self.link = Link("environment", venue.deadline)
            stack.callback(self.link.close)
            if venue.environment:
                address, keys = venue.served()
                network.call(self.link, address, "orchestrator", keys)
            else:
                self._start(stack)
            # The environment speaks between ticks, and when an agent keeps it for a whole pulse.
            self.link.allow(venue.deadline, grace=1 + PULSE * len(programs))
            self.link.most_busy = IDLE  # it holds its agents to their own limits
            self.link.while_waiting = self._look_around
            self._release = stack.pop_all().close

    def max_lanes(self) -> dict[str, int]:
        """The agents that take only so many lanes at once. The first call waits for all to join."""
        if self.limits is None:
            with self._at_work(), self.link.starting():
                self.link.send(Open(self.link.next_seq(), VERSION, self.venue.deadline))
                if not isinstance(ready := self.link.receive(), Ready):
                    raise self._fault(ready)
                self.limits = ready.max_lanes
        return self.limits

    def play(self, batch: Batch) -> Iterator[Progress | Done]:
        self.max_lanes()
        with self._at_work():
            with self.link.starting():
                self.link.send(Play(self.link.next_seq(), batch))
                report = self.link.receive()
            while isinstance(report, Progress):
                yield report
                self._look_around()
                report = self.link.receive()
            if not isinstance(report, Done):
                raise self._fault(report)
        yield report

    def close(self) -> None:
        """End the roles. Users' programs and served roles first get the chance to end well."""
        try:
            if self.idle and (self.crew is None or any(self.programs)):
                self.link.allow(LEAVING)
                self.link.while_waiting = lambda: None
                with suppress(Fault):
                    self.link.send(Stop(self.link.next_seq()))
                    if self.crew is None:
                        self.link.receive()  # until it hangs up, or `stop` might never leave
                    else:
                        self.crew.wait([n for n, own in self.agents.items() if own], LEAVING)
        finally:
            self._release()

    def _start(self, stack: ExitStack) -> None:
        if self.venue.record:
            make_folder(self.venue.record)
        core = stack.enter_context(claim_core())
        self.crew = crew = Crew()
        stack.callback(crew.close)
        if self.venue.logs:
            stack.callback(crew.keep_logs, self.venue.logs)
        commands = {"environment": crew.environment(self.agents, self.venue.record)}
        commands |= {name: crew.agent(name, program) for name, program in self.agents.items()}
        crew.start(commands, self.venue.folder, core)
        self.link.connect(crew.endpoint("orchestrator"))

    def _look_around(self) -> None:
        if self.stopping.is_set():
            raise Fault("the run was stopped")
        if self.crew:
            self.crew.check_alive()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        self.idle = False
        try:
            yield
        except Fault as fault:
            raise (self.crew.explain(fault) if self.crew else fault) from None
        self.idle = True

    def _fault(self, report: Message) -> Fault:
        if isinstance(report, Error):  # it names the role at fault, which is rarely itself
            return Fault(printable(report.reason))
        return self.link.unexpected(report, "a report")
