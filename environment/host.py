"""The environment as a process: takes batches from the orchestrator and plays them over ZeroMQ."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ..protocol.errors import BadInput, Fault, culprit
from ..protocol.link import IDLE, Link
from ..protocol.messages import Busy, Error, Open, Play, Ready, Stop
from ..protocol.process import excusing_compiles
from ..protocol.remote import RemoteStudent, RemoteTeacher
from .lesson import play


def host(orchestrator: Link, agents: list[Link]) -> None:
    """Serve one run. `agents` are the links to the student and then to each teacher."""
    try:
        with excusing_compiles(orchestrator):
            _take_orders(orchestrator, agents)
    except (BadInput, Fault) as fault:
        _tell(orchestrator, str(fault))
        for link in agents:
            # Only the culprit learns why: a reason may quote it, and no words pass between agents.
            own = link.peer == culprit(fault)
            link.offer(Error(0, str(fault) if own else "the run failed elsewhere"))
        raise
    for link in agents:
        link.offer(Stop(link.next_seq()))


def _take_orders(orchestrator: Link, agents: list[Link]) -> None:
    def look_around(awaited: Link | None = None) -> None:
        for link in (orchestrator, *agents):
            if link is not awaited:
                link.check_idle()
        if awaited in agents:  # that agent's deadline is running, not the environment's
            orchestrator.offer(Busy(0))

    for link in (orchestrator, *agents):
        link.while_waiting = partial(look_around, link)

    order = orchestrator.receive()
    if isinstance(order, Open):
        orchestrator.allow(IDLE)
        for link in agents:
            link.allow(order.deadline)
        student, teachers = RemoteStudent(agents[0]), [RemoteTeacher(a) for a in agents[1:]]
        limits = {a.link.peer: a.max_lanes for a in (student, *teachers) if a.max_lanes}
        orchestrator.send(Ready(order.seq, limits))

        while isinstance(order := orchestrator.receive(), Play):
            wanted = len(order.batch.teachers)
            if wanted > len(teachers):
                raise Fault(f"the environment needs to be served with --teachers {wanted}")
            seats = [teacher.seat for teacher in teachers[:wanted]]
            for report in play(order.batch, student.seat, seats, False, look_around):
                orchestrator.send(replace(report, seq=order.seq))
    if not isinstance(order, Stop):
        raise orchestrator.unexpected(order, "open, then play or stop")


def _tell(orchestrator: Link, reason: str) -> None:
    """Report a fault, and stay until it has been read: an exit would look like a second one."""
    orchestrator.offer(Error(0, reason))
    orchestrator.while_waiting = lambda: None
    with suppress(Fault):
        while orchestrator.met():
            orchestrator.receive()
