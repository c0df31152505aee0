"""python -m tutelage.agents student|teacher: a built-in agent, started as any program is."""

import sys

from ..protocol.support.numba_process import load_numba
from ..protocol.transport.agent_loop import as_started_agent


def main(role: str) -> None:
    from ..protocol.transport.agent_loop import serve_student, serve_teacher

    with as_started_agent() as connection:
        if role == "student":
            from .students import make_student

            serve_student(connection, make_student)
        else:
            from .teachers import make_teacher

            serve_teacher(connection, make_teacher)


if sys.argv[1:] not in (["student"], ["teacher"]):
    sys.exit(__doc__)
load_numba()
main(sys.argv[1])
