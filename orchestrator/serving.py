"""One role by itself, for a run whose roles are on several hosts. Each serves one run."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..agents.students import seat_student
from ..agents.teachers import seat_teacher
from ..environment.host import host
from ..protocol import network
from ..protocol.attend import attend_as_student, attend_as_teacher
from ..protocol.errors import Fault
from ..protocol.keys import load_keys
from ..protocol.link import Link
from ..protocol.messages import Begin, Busy
from ..protocol.process import answering_to, hang_up
from ..protocol.record import Recorder, make_folder
from ..protocol.remote import RemoteStudent, RemoteTeacher
from .engines.program import Program, run_program
from .engines.trio import agent_names


def serve_environment(
    address: network.Address,
    keys: Path,
    teachers: int,
    record: Path | None,
    wait: float,
    say: Callable[[str], None],
) -> None:
    peers = ["orchestrator", *agent_names(teachers)]
    keyring = load_keys(keys, "environment", peers)
    links = [Link(peer, wait) for peer in peers]
    if record:
        make_folder(record)
        Recorder(record, links)
    try:
        with network.listening(links, address, keyring):
            for peer in peers:
                say(f"Listening for the {peer} on {address.of(peer)}")
            host(links[0], links[1:])
    finally:
        hang_up(*links)


def serve_agent(
    name: str,
    command: Sequence[str],
    address: network.Address,
    keys: Path,
    source: str | None,
    wait: float,
    say: Callable[[str], None],
) -> None:
    """Play built-in kinds here, and pass batches of the kind "external" on to the command."""
    keyring = load_keys(keys, name, ["environment"])
    link = Link("environment", wait)
    with answering_to(link), ExitStack() as stack:
        relay = None
        if command:  # first, so that a command which does not work costs the others nothing
            program = stack.enter_context(run_program(name, command, wait, Path.cwd()))
            relay = _Relay(program, link)
        built_in, attend = _ROLES[name.partition("-")[0]]

        def seat(begin: Begin) -> Any:
            if begin.brief.agents[0].kind != "external":
                return built_in(begin)
            if relay is None:
                raise Fault(f"the {name} is external, so serve it with its program: -- COMMAND")
            return relay.seat(begin)

        network.call(link, address, name, keyring, source)
        say(f"Calling the environment at {address.of(name)}")
        attend(link, seat, relay.remote.max_lanes if relay else None)
        if relay:
            relay.program.stop()


_ROLES: dict[str, tuple[Callable[[Begin], Any], Callable[..., None]]] = {
    "student": (seat_student, attend_as_student),
    "teacher": (seat_teacher, attend_as_teacher),
}


class _Relay:
    """Stands between the environment and a local program, which so needs no keys of its own.

    The program is the one named on this host's command line, never one that a message names.
    """

    def __init__(self, program: Program, environment: Link) -> None:
        self.program, self.named = program, None
        link = program.link
        self.remote = RemoteStudent(link) if link.peer == "student" else RemoteTeacher(link)

        def waiting_for_program() -> None:
            program.crew.check_alive()
            environment.check_idle()
            environment.offer(Busy(0))  # the program's deadline is kept here

        link.while_waiting, environment.while_waiting = waiting_for_program, link.check_idle

    def seat(self, begin: Begin) -> Any:
        named = begin.brief.agents[0].settings.get("command")
        if self.named not in (None, named):
            raise Fault(
                f"one served program cannot stand for both {self.named} and {named}: "
                "run them as separate experiments"
            )
        self.named = named
        self.program.link.allow(begin.deadline)
        return self.remote.seat(begin)
