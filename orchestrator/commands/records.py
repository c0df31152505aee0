"""tutelage show, and tutelage replay"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .check import Command

Record = Annotated[
    Path, Argument(help="A folder made by `tutelage run --record`, or a file in it.")
]


def show(
    record: Record,
    session: Annotated[
        int | None, Option(metavar="N", help="Only this session's rows. [default: the first few]")
    ] = None,
) -> None:
    """Print a record of messages."""
    from ..records.showing import show_records

    for line in show_records(record, session):
        print(line)


def replay(
    record: Record,
    role: Annotated[str, Argument(help="student, teacher, teacher-2, ... or environment")],
    command: Command = None,
    deadline: Annotated[
        int, Option(metavar="SECONDS", min=1, help="For one reply. Raise it under a debugger.")
    ] = 60,
    trust: Annotated[
        bool, Option("--trust", help="Import the Python code that the record names.")
    ] = False,
) -> None:
    """Send a role what it was sent in a record, and find the first difference in what it says."""
    from ..records.replaying import replay_records

    compared = replay_records(record, role, command or [], deadline, trust)
    print(f"No difference in {compared:,} messages.")
