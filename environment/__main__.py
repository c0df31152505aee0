"""python -m tutelage.environment DEADLINE ORCHESTRATOR STUDENT TEACHER...: endpoints to bind."""

import sys

from ..protocol.books import teacher_name
from ..protocol.link import IDLE, Link
from ..protocol.process import exit_with_parent
from .host import host

exit_with_parent()
deadline, endpoints = float(sys.argv[1]), sys.argv[2:]
links = [Link("orchestrator", IDLE), Link("student", deadline)]
links += [Link(teacher_name(seat), deadline) for seat in range(len(endpoints) - 2)]
for link, endpoint in zip(links, endpoints, strict=True):
    link.socket.bind(endpoint)
host(links[0], links[1], links[2:])
