"""tutelage check"""

import textwrap
from typing import Annotated

from typer import Argument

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
        print(
            textwrap.fill(
                f"not run  {' '.join(waiting)}",
                90,
                subsequent_indent=" " * 9,
                break_on_hyphens=False,
            )
        )
    for verdict in verdicts:
        if verdict.outcome == "FAILED":
            print(verdict)
            raise Fault(f"the {role} failed the check {verdict.check.name!r}")
    print(f"The {role} passed all {len(verdicts)} checks.")
