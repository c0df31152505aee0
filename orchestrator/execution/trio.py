"""An environment, a student and the teachers, to which the orchestrator hands batches."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...protocol.errors import BadInput, Fault
from ...protocol.messages import VERSION, Done, Error, Message, Open, Play, Progress, Ready, Stop
from ...protocol.roles import agent_names
from ...protocol.specs import Batch
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.settings import program_name
from ...protocol.transport import tcp
from ...protocol.transport.connection import IDLE, POLL_SECONDS, Connection
from ...protocol.transport.recording import make_record_folder
from ...protocol.transport.tcp import Keyring, load_keys
from ..processes.cores import claim_core
from ..processes.group import STOP_GRACE, ProcessGroup
from .pairings import Programs


@dataclass(frozen=True)
class LaunchOptions:
    """How a run's trios are set up. None of it changes a result."""

    deadline: float
    folder: Path  # where users' programs start
    record: Path | None = None  # a folder for a record of every message
    environment: str | None = None  # the address of an environment that is served elsewhere
    keys: Path | None = None  # the folder of keys for that address
    logs: Path | None = None  # a folder for what the roles print
    objects: dict[str, bytes] = field(default_factory=dict)  # for roles that are started here

    def __post_init__(self) -> None:
        if self.environment and self.record:
            raise BadInput("the environment keeps the record: give --record to `tutelage serve`")
        if self.environment or self.keys:
            self.served()

    def served(self) -> tuple[tcp.Address, Keyring]:
        if not (self.environment and self.keys):
            raise BadInput("--environment and --keys go together: see `tutelage keys`")
        address = tcp.Address.parse(self.environment)
        return address, load_keys(self.keys, "orchestrator", ["environment"])


class Trio:
    """Starts the roles here, or connects to those that are served elsewhere."""

    def __init__(
        self, programs: Programs, launch: LaunchOptions, stopping: threading.Event, cores: int = 1
    ) -> None:
        self.cores = cores  # that the student may use
        self.programs, self.launch, self.stopping = programs, launch, stopping
        self.agents = dict(zip(agent_names(len(programs) - 1), programs, strict=True))
        self.group: ProcessGroup | None = None
        self.limits: dict[str, int] | None = None
        self.idle = True
        with ExitStack() as stack:
            self.connection = Connection("environment", launch.deadline)
            stack.callback(self.connection.close)
            if launch.environment:
                address, keys = launch.served()
                tcp.call(self.connection, address, "orchestrator", keys)
            else:
                self._start(stack)
            # The environment speaks between ticks, and when an agent keeps it for a whole poll.
            self.connection.allow(launch.deadline, grace=1 + POLL_SECONDS * len(programs))
            self.connection.max_busy = IDLE  # it holds its agents to their own limits
            self.connection.while_waiting = self._poll_health
            self._release = stack.pop_all().close

    def max_lanes(self) -> dict[str, int]:
        """The agents that take only so many lanes at once. The first call waits for all to join."""
        if self.limits is None:
            with self._at_work(), self.connection.starting():
                deadline = self.launch.deadline
                self.connection.send(Open(self.connection.next_seq(), VERSION, deadline))
                if not isinstance(ready := self.connection.receive(), Ready):
                    raise self._fault(ready)
                self.limits = ready.max_lanes
        return self.limits

    def play(self, batch: Batch, colocated: bool = False) -> Iterator[Progress | Done]:
        self.max_lanes()
        with self._at_work():
            with self.connection.starting():
                self.connection.send(
                    Play(self.connection.next_seq(), batch, colocated and bool(self.group))
                )
                report = self.connection.receive()
            while isinstance(report, Progress):
                yield report
                self._poll_health()
                report = self.connection.receive()
            if not isinstance(report, Done):
                raise self._fault(report)
        yield report

    def close(self) -> None:
        """End the roles. Users' programs and served roles first get the chance to end well."""
        try:
            if self.idle and (self.group is None or any(self.programs)):
                self.connection.allow(STOP_GRACE)
                self.connection.while_waiting = lambda: None
                with suppress(Fault):
                    self.connection.send(Stop(self.connection.next_seq()))
                    if self.group is None:
                        self.connection.receive()  # until it hangs up, or `stop` might never leave
                    else:
                        self.group.wait([n for n, own in self.agents.items() if own], STOP_GRACE)
        finally:
            self._release()

    def _start(self, stack: ExitStack) -> None:
        if self.launch.record:
            make_record_folder(self.launch.record)
        core = stack.enter_context(claim_core()) if self.cores == 1 else None
        self.group = group = ProcessGroup(self.launch.objects)
        stack.callback(group.close)
        if self.launch.logs:
            stack.callback(group.keep_logs, self.launch.logs)
        commands = {"environment": group.environment(self.agents, self.launch.record)}
        commands |= {name: group.agent(name, program) for name, program in self.agents.items()}
        code = {name: program_name(own) for name, own in self.agents.items() if own}
        group.start(
            commands,
            self.launch.folder,
            core,
            code=code | {"environment": TASK_CODE},
            threads=self.cores,
        )
        self.connection.connect(group.endpoint("orchestrator"))

    def _poll_health(self) -> None:
        if self.stopping.is_set():
            raise Fault("the run was stopped")
        if self.group:
            self.group.check_alive()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        self.idle = False
        try:
            yield
        except Fault as fault:
            raise (self.group.explain(fault) if self.group else fault) from None
        self.idle = True

    def _fault(self, report: Message) -> Fault:
        if isinstance(report, Error):  # it names the role at fault, which is rarely itself
            return report.fault(report.reason, report.role)
        return self.connection.unexpected(report, "a report")
