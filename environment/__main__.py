"""python -m tutelage.environment SOCKETS RECORDS AGENT...: the environment of a local trio.

It binds a socket in the folder SOCKETS for the orchestrator and for each agent named. RECORDS is
a folder for a record of the messages, or empty.
"""

import sys
from pathlib import Path

from ..protocol.errors import BadInput, Fault
from ..protocol.link import IDLE, Link
from ..protocol.process import hang_up, load_numba
from ..protocol.record import Recorder


def main(sockets: str, records: str, *agents: str) -> None:
    from .host import host

    links = [Link(peer, IDLE) for peer in ("orchestrator", *agents)]
    for link in links:
        link.bind(f"ipc://{sockets}/{link.peer}")
    if records:
        Recorder(Path(records), links)
    try:
        host(links[0], links[1:])
    except (BadInput, Fault):
        sys.exit(1)  # the orchestrator has been told why
    finally:
        hang_up(*links)


load_numba()
main(*sys.argv[1:])
