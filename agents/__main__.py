"""python -m tutelage.agents student|teacher ENDPOINT: a built-in agent as a process."""

import sys

from ..protocol.process import become_role


def main(role: str, endpoint: str) -> None:
    from ..protocol.attend import attend_as_student, attend_as_teacher
    from ..protocol.link import IDLE, Link
    from .students import seat_student
    from .teachers import seat_teacher

    link = Link("environment", IDLE)
    link.socket.connect(endpoint)
    if role == "student":
        attend_as_student(link, seat_student)
    else:
        attend_as_teacher(link, seat_teacher)


become_role()
main(*sys.argv[1:])
