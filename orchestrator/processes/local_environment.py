"""The environment of a local trio, as `python -m` runs it with SOCKETS RECORDS AGENT...

It binds a socket in the folder SOCKETS for the orchestrator and for each agent named. RECORDS is
a folder for a record of the messages, or empty.
"""

import sys
from pathlib import Path

from ...protocol.errors import BadInput, Fault
from ...protocol.messages import Begin
from ...protocol.roles import BuiltStudent, BuiltTeacher
from ...protocol.support.numba_process import load_numba
from ...protocol.transport.agent_loop import close_all
from ...protocol.transport.connection import IDLE, Connection
from ...protocol.transport.recording import Recorder


def main(sockets: str, records: str, *agents: str) -> None:
    from ...environment.server import serve_batches

    connections = [Connection(peer, IDLE) for peer in ("orchestrator", *agents)]
    for connection in connections:
        connection.bind(f"ipc://{sockets}/{connection.peer}")
    if records:
        Recorder(Path(records), connections)
    try:
        serve_batches(connections[0], connections[1:], (_student, _teacher))
    except BadInput, Fault:
        sys.exit(1)  # the orchestrator has been told why
    finally:
        close_all(*connections)


def _student(begin: Begin) -> BuiltStudent:
    """The agents are imported only for a colocated batch, which many trios never play."""
    from ...agents.students import make_student

    return make_student(begin)


def _teacher(begin: Begin) -> BuiltTeacher:
    from ...agents.teachers import make_teacher

    return make_teacher(begin)


if __name__ == "__main__":
    load_numba()
    main(*sys.argv[1:])
