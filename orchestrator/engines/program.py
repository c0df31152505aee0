"""One agent's program by itself, with this process in the environment's place."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...protocol.errors import Fault
from ...protocol.link import Link
from ...protocol.messages import Stop
from .crew import LEAVING, Crew


class Program(NamedTuple):
    link: Link
    crew: Crew

    def stop(self, seconds: float = LEAVING) -> int | None:
        """Tell it to exit. Returns its status, or None if it has not gone in time."""
        self.link.offer(Stop(self.link.next_seq()))
        return self.crew.wait([self.link.peer], seconds).get(self.link.peer)


@contextmanager
def run_program(role: str, command: Sequence[str], deadline: float, cwd: Path) -> Iterator[Program]:
    """An empty command is the built-in agent. What it prints is shown, or added to a fault."""
    with closing(Link(role, deadline)) as link, closing(Crew()) as crew:
        link.bind(crew.endpoint(role))
        link.while_waiting = crew.check_alive
        crew.start({role: crew.agent(role, command)}, cwd, show_output=True)
        try:
            yield Program(link, crew)
        except Fault as fault:
            raise crew.explain(fault, role) from None
