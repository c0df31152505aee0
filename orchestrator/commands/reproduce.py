"""tutelage reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .run import Workers


def reproduce(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The same folder again resumes. [default: in runs/]"),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A small version, to see that it works.")
    ] = False,
    printed: Annotated[
        bool, Option("--printed", help="The paper's printed settings, not its authors' code's.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Reproduce the paper's Figures 2 to 8, and test its claims."""
