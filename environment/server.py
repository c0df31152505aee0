"""The environment as a process: takes batches from the orchestrator and plays them over ZeroMQ."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ..protocol.errors import BadInput, Fault, minding_memory
from ..protocol.messages import Busy, Error, Open, Play, Progress, Ready, Stop
from ..protocol.roles import StudentFactory, TeacherFactory
from ..protocol.transport.connection import IDLE, MAX_BUSY, Connection
from ..protocol.transport.heartbeat import heartbeat
from ..protocol.transport.proxies import RemoteStudent, RemoteTeacher
from .play_batch import play_batch

Factories = tuple[StudentFactory, TeacherFactory]


def serve_batches(
    orchestrator: Connection, agents: list[Connection], built_in: Factories | None = None
) -> None:
    """Serve one run. `agents` are the connections to the student and then to each teacher.

    `built_in` makes the agents of a batch that is colocated.
    """
    try:
        with heartbeat(orchestrator), minding_memory("environment"):
            _serve_requests(orchestrator, agents, built_in)
    except (BadInput, Fault) as fault:
        _tell(orchestrator, error := Error.of(fault))
        for connection in agents:
            # Only the role at fault learns why, since no words may pass between agents.
            own = connection.peer == error.role
            connection.offer(Error(0, str(fault) if own else "the run failed elsewhere"))
        raise
    for connection in agents:
        connection.offer(Stop(connection.next_seq()))


def _serve_requests(
    orchestrator: Connection, agents: list[Connection], built_in: Factories | None
) -> None:
    def poll_health(awaited: Connection | None = None) -> None:
        for connection in (orchestrator, *agents):
            if connection is not awaited:
                connection.check_idle()
        if awaited in agents:  # that agent's deadline is running, not the environment's
            orchestrator.offer(Busy(0))

    for connection in (orchestrator, *agents):
        connection.while_waiting = partial(poll_health, connection)

    request = orchestrator.receive()
    if isinstance(request, Open):
        orchestrator.allow(IDLE)
        for connection in agents:
            connection.allow(request.deadline)
        student, teachers = RemoteStudent(agents[0]), [RemoteTeacher(a) for a in agents[1:]]
        limits = {a.connection.peer: a.max_lanes for a in (student, *teachers) if a.max_lanes}
        orchestrator.send(Ready(request.seq, limits))

        while isinstance(request := orchestrator.receive(), Play):
            wanted = len(request.batch.teachers)
            if wanted > len(teachers):
                raise Fault(f"the environment needs to be served with --teachers {wanted}")
            for connection in agents:  # a slow expert may need the deadline for each lane
                connection.max_busy = MAX_BUSY + connection.deadline * len(request.batch.seeds)
            for connection, brief in zip(agents[1:], request.batch.teachers, strict=False):
                if brief.agents[0].kind == "person":
                    connection.max_busy = IDLE
            make_student: StudentFactory = student.build
            make_teachers: list[TeacherFactory] = [teacher.build for teacher in teachers[:wanted]]
            if request.colocated and built_in:
                make_student, make_teachers = built_in[0], [built_in[1]] * wanted
            for report in play_batch(
                request.batch, make_student, make_teachers, False, poll_health
            ):
                if isinstance(report, Progress) and any(own.keeps for own in agents[: wanted + 1]):
                    report = replace(report, needs_done=True)
                orchestrator.send(replace(report, seq=request.seq))
    if not isinstance(request, Stop):
        raise orchestrator.unexpected(request, "open, then play or stop")


def _tell(orchestrator: Connection, error: Error) -> None:
    """Report a fault, and stay until it has been read: an exit would look like a second one."""
    orchestrator.offer(error)
    orchestrator.while_waiting = lambda: None
    with suppress(Fault):
        while orchestrator.met():
            orchestrator.receive()
