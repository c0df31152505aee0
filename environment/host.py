"""The environment as a process: takes batches from the orchestrator and plays them over ZeroMQ."""

from msgspec.structs import replace

from ..protocol.errors import Fault
from ..protocol.link import Link
from ..protocol.messages import VERSION, Error, Play, Stop
from ..protocol.remote import RemoteStudent, RemoteTeacher
from .lesson import play


def host(orchestrator: Link, student_link: Link, teacher_links: list[Link]) -> None:
    try:
        student = RemoteStudent(student_link)
        seats = [RemoteTeacher(link).seat for link in teacher_links]
        while isinstance(order := orchestrator.receive(), Play):
            if order.version != VERSION:
                raise orchestrator.broke(f"the protocol version is {VERSION} (got {order.version})")
            for report in play(order.batch, student.seat, seats, fused=False):
                orchestrator.send(replace(report, seq=order.seq))
    except Fault as fault:
        orchestrator.send(Error(0, str(fault)))
        orchestrator.receive()
    for link in (student_link, *teacher_links):
        link.send(Stop(link.next_seq()))
