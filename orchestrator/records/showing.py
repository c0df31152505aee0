"""A record as text: a line for each message but `busy`, and under it a line for each row."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...protocol.errors import printable
from ...protocol.messages import Busy
from ...protocol.record import find_records, read_record
from .reading import Conversation, decode, describe, describe_row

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
