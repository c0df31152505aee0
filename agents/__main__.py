"""python -m tutelage.agents student|teacher ENDPOINT: a built-in agent as a process."""

import sys

from ..protocol.attend import attend_as_student, attend_as_teacher
from ..protocol.link import IDLE, Link
from ..protocol.process import exit_with_parent
from .students import seat_student
from .teachers import seat_teacher

exit_with_parent()
role, endpoint = sys.argv[1:]
link = Link("environment", IDLE)
link.socket.connect(endpoint)
if role == "student":
    attend_as_student(link, seat_student)
else:
    attend_as_teacher(link, seat_teacher)
