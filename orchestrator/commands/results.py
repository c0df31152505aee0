"""tutelage report, and tutelage reproduce"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...protocol.errors import BadInput
from .run import Workers


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Finished runs.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="[default: DIR/report.html, or comparison.html for several]"),
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure there, as PDF and SVG.")
    ] = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="Of those figures. [default: 6.5]")
    ] = None,
    measure: Annotated[
        str | None, Option(metavar="steps|reward|success", help="What their curves show.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="The conditions that they show, as in budget=50."),
    ] = None,
) -> None:
    """Rebuild the report from stored results. Several runs give one comparison."""
    from ..loading import load
    from ..report.figures import pictures_of
    from ..report.page import write_report
    from ..report.plotting import PAGE, save_for_print

    if figures is None and (width or measure or only):
        raise BadInput("--width, --measure and --only are for figures: give --figures DIR too")
    runs = [load(folder) for folder in folders]
    if figures:
        chosen = defaultdict(list)
        for key, _, value in (choice.partition("=") for choice in only or ()):
            chosen[key.strip().lower()].append(value.strip())
        for picture in pictures_of(runs, PAGE if width is None else width, measure, chosen):
            save_for_print(picture.figure, figures, picture.name)
        print(f"Figures: {figures}")
    out = out or (folders[0] / "report.html" if len(runs) == 1 else Path("comparison.html"))
    write_report(runs, out)
    print(f"Report: {out}")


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
    from ..paper.reproduce import reproduce_paper
    from ..report.tables import print_table

    out = out or Path("runs", "paper" + "-printed" * printed + "-quick" * quick)
    table = reproduce_paper(out, quick, printed, workers)
    print_table(table.headings, table.rows, table.labels, table.caption)
    print(f"Report: {out / 'report.html'}")
