"""python -m tutelage.agents student|teacher|person: a built-in agent, started as any program is.

With the reference of a script's function or class after the role, it is that agent instead.
"""

import sys

from ..protocol.support.numba_process import load_numba
from ..protocol.transport.agent_loop import as_started_agent


def main(role: str) -> None:
    from ..protocol.transport.agent_loop import serve_student, serve_teacher

    with as_started_agent() as connection:
        if role == "student":
            from .students import make_student

            serve_student(connection, make_student)
        elif role == "person":
            from .teachers.person import make_relay

            serve_teacher(connection, make_relay, max_lanes=1)
        else:
            from .teachers import make_teacher

            serve_teacher(connection, make_teacher)


if sys.argv[1:2] not in (["student"], ["teacher"], ["person"]):
    sys.exit(__doc__)
load_numba()
if sys.argv[2:]:
    from .own.from_script import run_scripts_agent

    run_scripts_agent(sys.argv[1], sys.argv[2], sys.argv[3:])
else:
    main(sys.argv[1])
