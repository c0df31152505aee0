"""tutelage check, tutelage show and tutelage replay"""

import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...protocol.errors import Fault
from .run import Assignments

Command = Annotated[
    list[str] | None,
    Argument(metavar="[-- COMMAND]", help="The program. [default: the built-in role]"),
]


def check(
    role: Annotated[str, Argument(metavar="teacher|student")],
    command: Command = None,
    assignments: Assignments = None,
) -> None:
    """Check that a program keeps the rules of the protocol."""
    from ..conformance import examine

    verdicts = examine(role, command or [], assignments or [])
    for verdict in verdicts:
        if verdict.outcome == "passed":
            print(verdict)
    if waiting := [verdict.check.name for verdict in verdicts if verdict.outcome == "not run"]:
        lines = textwrap.wrap(" ".join(waiting), 81, break_on_hyphens=False)
        print("not run  " + "\n         ".join(lines))
    for verdict in verdicts:
        if verdict.outcome == "FAILED":
            print(verdict)
            raise Fault(f"the {role} failed the check {verdict.check.name!r}")
    print(f"The {role} passed all {len(verdicts)} checks.")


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
    from ..replay.reading import show_records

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
    from ..replay.replay import replay_records

    compared = replay_records(record, role, command or [], deadline, trust)
    print(f"No difference in {compared:,} messages.")
