"""tutelage teach"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .run import SHIPPED, Assignments

LESSON = SHIPPED / "lesson.toml"


def teach(
    file: Annotated[
        Path | None, Argument(help="An experiment in TOML. [default: Mountain Car, 20 pieces]")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The same folder again goes on. [default: in runs/]"),
    ] = None,
    assignments: Assignments = None,
    browser: Annotated[bool, Option(help="Open the page, or only print its address.")] = True,
    port: Annotated[
        int,
        Option(
            metavar="N",
            min=0,
            max=65535,
            help="On 127.0.0.1. [default: any free one]",
            show_default=False,
        ),
    ] = 0,
) -> None:
    """Teach a student yourself, in your browser."""
    from ...protocol.support.settings import require

    require("aiohttp", "`tutelage teach`", "person")
    from ..teaching.study import hold_study

    hold_study(file or LESSON, out, assignments or [], port, browser)
