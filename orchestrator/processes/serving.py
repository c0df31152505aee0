"""One role by itself, for a run whose roles are on several hosts. Each serves one run."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...agents.students import make_student
from ...agents.teachers import make_teacher
from ...environment.server import serve_batches
from ...protocol.errors import Fault
from ...protocol.messages import Begin, Busy
from ...protocol.roles import agent_names
from ...protocol.transport import tcp
from ...protocol.transport.agent_loop import close_all, reporting_to, serve_student, serve_teacher
from ...protocol.transport.connection import Connection
from ...protocol.transport.proxies import RemoteStudent, RemoteTeacher
from ...protocol.transport.recording import Recorder, make_record_folder
from ...protocol.transport.tcp import load_keys
from .group import Program, run_program


def serve_environment(
    address: tcp.Address,
    keys: Path,
    teachers: int,
    record: Path | None,
    wait: float,
    say: Callable[[str], None],
) -> None:
    peers = ["orchestrator", *agent_names(teachers)]
    keyring = load_keys(keys, "environment", peers)
    connections = [Connection(peer, wait) for peer in peers]
    if record:
        make_record_folder(record)
        Recorder(record, connections)
    try:
        with tcp.listening(connections, address, keyring):
            for peer in peers:
                say(f"Listening for the {peer} on {address.of(peer)}")
            serve_batches(connections[0], connections[1:])
    finally:
        close_all(*connections)


def serve_agent(
    name: str,
    command: Sequence[str],
    address: tcp.Address,
    keys: Path,
    source: str | None,
    wait: float,
    say: Callable[[str], None],
) -> None:
    """Play built-in kinds here, and pass batches of the kind "external" on to the command."""
    keyring = load_keys(keys, name, ["environment"])
    connection = Connection("environment", wait)
    with reporting_to(connection), ExitStack() as stack:
        relay = None
        if command:  # first, so that a command which does not work costs the others nothing
            program = stack.enter_context(run_program(name, command, wait, Path.cwd()))
            relay = _Relay(program, connection)
        built_in, serve = _ROLES[name.partition("-")[0]]

        def build(begin: Begin) -> Any:
            if begin.brief.agents[0].kind != "external":
                return built_in(begin)
            if relay is None:
                raise Fault(f"the {name} is external, so serve it with its program: -- COMMAND")
            return relay.build(begin)

        tcp.call(connection, address, name, keyring, source)
        say(f"Calling the environment at {address.of(name)}")
        serve(connection, build, relay.remote.max_lanes if relay else None)
        if relay:
            relay.program.stop()


_ROLES: dict[str, tuple[Callable[[Begin], Any], Callable[..., None]]] = {
    "student": (make_student, serve_student),
    "teacher": (make_teacher, serve_teacher),
}


class _Relay:
    """Stands between the environment and a local program, which so needs no keys of its own.

    The program is the one named on this host's command line, never one that a message names.
    """

    def __init__(self, program: Program, environment: Connection) -> None:
        self.program, self.named = program, None
        connection = program.connection
        self.remote = (RemoteStudent if connection.peer == "student" else RemoteTeacher)(connection)

        def waiting_for_program() -> None:
            program.group.check_alive()
            environment.check_idle()
            environment.offer(Busy(0))  # the program's deadline is kept here

        connection.while_waiting = waiting_for_program
        connection.on_keeps = lambda: environment.offer(Busy(0, keeps=True))
        environment.while_waiting = connection.check_idle

    def build(self, begin: Begin) -> Any:
        named = begin.brief.agents[0].settings.get("command")
        if self.named not in (None, named):
            raise Fault(
                f"one served program cannot stand for both {self.named} and {named}: "
                "run them as separate experiments"
            )
        self.named = named
        self.program.connection.allow(begin.deadline)
        return self.remote.build(begin)
