"""Makes sense of recorded messages. A row's layout and session follow from earlier messages."""

from typing import Any

import msgspec
import numpy as np

from ...protocol import messages, rows
from ...protocol.compiled import Array
from ...protocol.errors import printable
from ...protocol.messages import Advise, Announce, Begin, Consult, Message, Observe, Step
from ...protocol.record import Entry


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
        world = self.begin.world
        row = {
            Observe: rows.observation(world.dimensions, world.actions * self.begin.look_ahead),
            Consult: rows.question(world.dimensions),
            Announce: rows.ANNOUNCEMENT,
            Advise: rows.ADVICE,
            Step: rows.STEP,
        }[type(message)]
        return None if len(message.rows) % row.itemsize else np.frombuffer(message.rows, row)


def describe_row(row: Any) -> str:
    return " ".join(f"{name}={row[name].tolist()}" for name in row.dtype.names)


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
