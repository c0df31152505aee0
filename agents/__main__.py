"""python -m tutelage.agents student|teacher: a built-in agent, started as any program is."""

import sys

from ..protocol.process import as_started_agent, load_numba


def main(role: str) -> None:
    from ..protocol.attend import attend_as_student, attend_as_teacher

    with as_started_agent() as link:
        if role == "student":
            from .students import seat_student

            attend_as_student(link, seat_student)
        else:
            from .teachers import seat_teacher

            attend_as_teacher(link, seat_teacher)


if sys.argv[1:] not in (["student"], ["teacher"]):
    sys.exit(__doc__)
load_numba()
main(sys.argv[1])
