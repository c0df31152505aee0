"""tutelage report"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Finished runs.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="[default: DIR/report.html, or comparison.html for several]"),
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure there, as PDF and SVG.")
    ] = None,
) -> None:
    """Rebuild the report from stored results. Several runs give one comparison."""
    from ..report.page import write_report
    from ..results.loading import load

    runs = [load(folder) for folder in folders]
    out = out or (folders[0] / "report.html" if len(runs) == 1 else Path("comparison.html"))
    write_report(runs, out, figures)
    print(f"Report: {out}")
