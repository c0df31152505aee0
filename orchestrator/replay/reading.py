"""Reads records of messages, and shows them as text.

A row's layout and its session follow from the messages before it.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...protocol import messages, rows
from ...protocol.errors import BadInput, printable
from ...protocol.messages import (
    MALFORMED,
    Advise,
    Announce,
    Begin,
    Busy,
    Consult,
    Message,
    Observe,
    Step,
)
from ...protocol.support.arrays import Array
from ...protocol.transport.recording import HEADER, LENGTH, RECORD_FORMAT, SUFFIX, Entry
from ...protocol.world import MAX_VECTOR


def decode(entry: Entry) -> Message | None:
    """None for bytes that are no message: a record keeps those too."""
    try:
        message: Message = messages.decode(entry.data)
    except messages.MALFORMED:
        return None
    return message


class Conversation:
    """What has passed between the environment and one peer."""

    def __init__(self) -> None:
        self.begin: Begin | None = None
        self.request: Array | None = None  # the last rows that named their lanes

    def follow(self, message: Message | None) -> None:
        if isinstance(message, Begin):
            self.begin, self.request = message, None
        elif isinstance(message, Observe | Consult):
            self.request = self._unpack(message)

    def rows_of(self, message: Message | None) -> Array | None:
        """The message's rows, if it has one for each row of the last request."""
        found = self._unpack(message)
        fits = found is not None and self.request is not None and len(found) == len(self.request)
        return found if fits else None

    def sessions(self) -> Array:
        """The session of each row of the last request."""
        assert self.begin is not None and self.request is not None
        numbers = np.array([-1, *(lane.session for lane in self.begin.brief.lanes)])
        lanes = self.request["lane"]
        return np.asarray(numbers[np.where(lanes < len(numbers) - 1, lanes + 1, 0)])

    def _unpack(self, message: Message | None) -> Array | None:
        if self.begin is None or not isinstance(
            message, Observe | Consult | Announce | Advise | Step
        ):
            return None
        row = {
            Observe: self.begin.observation_row,
            Consult: self.begin.question_row,
            Announce: rows.ANNOUNCEMENT,
            Advise: rows.ADVICE,
            Step: rows.STEP,
        }[type(message)]
        return None if len(message.rows) % row.itemsize else np.frombuffer(message.rows, row)


def describe_row(row: Any) -> str:
    def shown(field: Any) -> object:
        if field.size > MAX_VECTOR or (field.size > 16 and field.dtype == np.uint8):
            return f"<{field.nbytes:,} bytes, CRC {zlib.crc32(field.tobytes()):08x}>"
        return field.tolist()

    return " ".join(f"{name}={shown(row[name])}" for name in row.dtype.names if row[name].size)


def describe(message: Message | None, data: bytes) -> str:
    if message is None:
        return f"not a message: {len(data):,} bytes, starting {data[:24].hex(' ')}"
    fields = msgspec.structs.asdict(message)
    head = f"{messages.name(type(message))} {fields.pop('seq')}"
    return printable(" ".join([head, *(f"{k}={_short(v)}" for k, v in fields.items())]))


def _short(value: Any) -> str:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, np.ndarray):
        return f"<array {value.shape}>"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_short(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        more = [f"... {len(value):,} in all"] if len(value) > 4 else []
        return "[" + ", ".join([*map(_short, value[:4]), *more]) + "]"
    return repr(value)


FIRST_ROWS = 3


def show_records(path: Path, session: int | None = None) -> Iterator[str]:
    for record in find_records(path):
        yield f"# {record}"
        conversations: dict[frozenset[str], Conversation] = defaultdict(Conversation)
        for entry in read_record(record):
            talk, message = conversations[frozenset((entry.sender, entry.receiver))], decode(entry)
            if isinstance(message, Busy):
                continue
            talk.follow(message)
            lines = []
            if (rows := talk.rows_of(message)) is not None:
                sessions = talk.sessions()
                if session is None:
                    chosen = list(range(min(len(rows), FIRST_ROWS)))
                elif not (chosen := (sessions == session).nonzero()[0].tolist()):
                    continue
                lines = [f"session {sessions[i]}: {describe_row(rows[i])}" for i in chosen]
                if session is None and len(rows) > FIRST_ROWS:
                    lines.append(f"... {len(rows):,} rows in all")
            route = printable(f"{entry.sender} > {entry.receiver}")
            yield f"{entry.seconds:9.4f}  {route}: {describe(message, entry.data)}"
            yield from (f"{'':13}{line}" for line in lines)


def find_records(path: Path) -> list[Path]:
    """The record itself, or those in a folder: one for each trio."""
    found = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
    if not (found and found[0].is_file()):
        raise BadInput(f"no record at {path}: make one with `tutelage run --record DIR`")
    return found


def read_record(path: Path) -> Iterator[Entry]:
    """Its entries. One that was cut short, because its writer was killed, ends the record."""
    with path.open("rb") as file:
        if file.read(len(HEADER)) != HEADER:
            raise BadInput(f"{path} is not a Tutelage record of format {RECORD_FORMAT}")
        while len(prefix := file.read(LENGTH.size)) == LENGTH.size:
            damaged = BadInput(f"{path} is damaged at byte {file.tell() - LENGTH.size:,}")
            (length,) = LENGTH.unpack(prefix)
            if length > messages.MAX_BYTES + 1024:
                raise damaged
            if len(packed := file.read(length)) < length:
                return
            try:
                yield msgspec.msgpack.decode(packed, type=Entry)
            except MALFORMED:
                raise damaged from None
