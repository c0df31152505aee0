"""Sends one role what a record says that it was sent, and compares what it says."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...protocol import messages
from ...protocol.errors import BadInput, Fault
from ...protocol.messages import (
    Begin,
    Busy,
    Error,
    Hello,
    Join,
    Kept,
    Message,
    Play,
    Progress,
    Stop,
)
from ...protocol.roles import agent_names
from ...protocol.transport.connection import START_GRACE, Connection
from ...protocol.transport.recording import Entry
from ..processes.group import ProcessGroup, run_program
from .reading import Conversation, decode, describe, describe_row, find_records, read_record

_UNTIMELY = Busy, Progress  # whether and when these are sent depends on the clock


class Recorded(NamedTuple):
    """A recorded message."""

    number: int
    entry: Entry
    message: Message | None


def replay_records(
    path: Path, role: str, command: Sequence[str], deadline: float, trust: bool
) -> int:
    """Returns how many messages were compared. The first difference is a Fault."""
    records = find_records(path)
    if role == "environment" and command:
        raise BadInput("the environment is built in, so it takes no command")
    openings = [line.message for record in records for line in _openings(record, role, trust)]
    wanted = _chooser([_program(m) for m in openings if isinstance(m, Begin)], list(command))
    compared = 0
    for record in records:
        if role == "environment" and any(_openings(record, role, trust)):
            with _environment(record, deadline) as connections:
                compared += _replay(record, _lines(record, role), role, connections)
        elif any(wanted(line.message) for line in _openings(record, role, trust)):
            with run_program(role, command, deadline, Path.cwd()) as program:
                program.connection.allow(deadline, START_GRACE)
                program.connection.expect(Hello)
                lines = _batches(_lines(record, role), wanted)
                compared += _replay(record, lines, role, {"environment": program.connection})
                program.stop()
    if not compared:
        hint = "" if command or not openings else ", but for a program: name it after --"
        raise BadInput(f"{path} holds no batch for a {role!r}{hint}")
    return compared


def _replay(
    record: Path, lines: Iterable[Recorded], role: str, connections: dict[str, Connection]
) -> int:
    conversations: dict[str, Conversation] = defaultdict(Conversation)
    compared = 0
    for number, entry, recorded in lines:
        peer = entry.sender if entry.receiver == role else entry.receiver
        conversations[peer].follow(recorded)
        if entry.receiver == role:
            connections[peer].send_bytes(entry.data)
            continue
        while isinstance(said := connections[peer].receive(), Progress):
            pass
        if difference := _difference(conversations[peer], recorded, entry.data, said):
            raise Fault(f"the {role} differs at message {number:,} of {record}{difference}")
        compared += 1
    return compared


def _difference(talk: Conversation, recorded: Message | None, data: bytes, said: Message) -> str:
    if recorded is not None and _meaning(talk, recorded) == _meaning(talk, said):
        return ""
    was, now = talk.rows_of(recorded), talk.rows_of(said)
    if was is None or now is None or was.dtype != now.dtype or not (was != now).any():
        return f"\n  recorded: {describe(recorded, data)}\n  replayed: {describe(said, b'')}"
    assert talk.request is not None
    row = (was != now).argmax()
    return (
        f", in {messages.name(type(said))} {said.seq}, session {talk.sessions()[row]}"
        f"\n  at:       {describe_row(talk.request[row])}"
        f"\n  recorded: {describe_row(was[row])}\n  replayed: {describe_row(now[row])}"
    )


def _meaning(talk: Conversation, message: Message) -> object:
    """Equal for messages that the protocol treats alike, however they were written."""
    if isinstance(message, Join) and talk.begin:
        lanes = len(talk.begin.brief.lanes)
        flags = message.announcements, message.watches, message.advises
        return message.seq, [flag if isinstance(flag, list) else [flag] * lanes for flag in flags]
    if isinstance(message, Begin):  # version 1 did not describe the task's own form
        return messages.encode(replace(message, world=replace(message.world, form=None)))
    if isinstance(message, Kept) and talk.begin and not talk.begin.brief.keep:
        return message.seq  # a program's own files may hold the time
    rows, asked = talk.rows_of(message), talk.request
    if rows is not None and asked is not None and "lane" not in (rows.dtype.names or ()):
        playing = np.logical_not(asked["terminated"] | asked["truncated"])
        return type(message), message.seq, rows[playing].tobytes()  # no step follows an end
    return messages.encode(message)


def _lines(record: Path, role: str) -> Iterator[Recorded]:
    for number, entry in enumerate(read_record(record), 1):
        if role in (entry.sender, entry.receiver):
            message = decode(entry)
            if isinstance(message, Error):  # what follows is the wreck of a run
                return
            if not isinstance(message, _UNTIMELY):
                yield Recorded(number, entry, message)


def _openings(record: Path, role: str, trust: bool) -> Iterator[Recorded]:
    """The messages that begin the role's batches."""
    for line in _lines(record, role):
        if line.entry.receiver == role and isinstance(line.message, Begin | Play):
            if not trust and _names_code(line.message):
                raise BadInput(f"{record} names Python code to import: allow that with --trust")
            yield line


def _names_code(message: Begin | Play) -> bool:
    if isinstance(message, Play):
        return message.batch.task.kind == "gym"
    return any("function" in file for file in message.brief.files.values())


def _program(begin: Begin) -> list[str]:
    return [word for spec in begin.brief.agents[:1] for word in spec.settings.get("command", [])]


def _chooser(recorded: list[list[str]], command: list[str]) -> Callable[[Message | None], bool]:
    """A command replays its own batches; failing those, other programs'; failing those, all."""

    def wanted(begin: Message | None) -> bool:
        if not isinstance(begin, Begin):
            return False
        if command in recorded or not command:
            return _program(begin) == command
        return bool(_program(begin)) or not any(recorded)

    return wanted


def _batches(
    lines: Iterable[Recorded], wanted: Callable[[Message | None], bool]
) -> Iterator[Recorded]:
    inside = False
    for line in lines:
        if isinstance(line.message, Begin | Stop):
            inside = wanted(line.message)
        if inside:
            yield line


@contextmanager
def _environment(record: Path, deadline: float) -> Iterator[dict[str, Connection]]:
    """A built-in environment, and a connection in the place of each of its peers."""
    hellos = [line for line in _lines(record, "environment") if isinstance(line.message, Hello)]
    agents = [line.entry.sender for line in hellos]
    if agents != agent_names(len(agents) - 1):
        raise BadInput(f"{record} does not start with the hellos of a student and its teachers")
    with closing(ProcessGroup()) as group, ExitStack() as stack:
        group.start({"environment": group.environment(agents)}, Path.cwd(), show_output=True)
        connections = {}
        for peer in ("orchestrator", *agents):
            connections[peer] = connection = Connection("environment", deadline)
            stack.callback(connection.close)
            connection.allow(deadline, START_GRACE)
            connection.while_waiting = group.check_alive
            connection.connect(group.endpoint(peer))
        yield connections
