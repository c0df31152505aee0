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
    from ..paper import reproducing
    from ..report.terminal import print_table

    out = out or Path("runs", "paper" + "-printed" * printed + "-quick" * quick)
    table = reproducing.reproduce(out, quick, printed, workers)
    print_table(table.headings, table.rows, table.labels, table.caption)
    print(f"Report: {out / 'report.html'}")
