"""python -m tutelage.environment DEADLINE ORCHESTRATOR STUDENT TEACHER...: endpoints to bind."""

import sys

from ..protocol.process import become_role


def main(deadline: float, endpoints: list[str]) -> None:
    from ..protocol.books import teacher_name
    from ..protocol.link import IDLE, Link
    from .host import host

    links = [Link("orchestrator", IDLE), Link("student", deadline)]
    links += [Link(teacher_name(seat), deadline) for seat in range(len(endpoints) - 2)]
    for link, endpoint in zip(links, endpoints, strict=True):
        link.socket.bind(endpoint)
    host(links[0], links[1], links[2:])


become_role()
main(float(sys.argv[1]), sys.argv[2:])
