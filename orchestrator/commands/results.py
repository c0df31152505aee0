"""tutelage report, tutelage watch and tutelage reproduce"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...protocol.errors import BadInput
from .run import Assignments, Workers

Only = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="The conditions to show, as in budget=50.")
]


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Finished runs.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="[default: DIR/report.html, or comparison.html for several]"),
    ] = None,
    figures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also save figures there as PDF and SVG, and tables as LaTeX."),
    ] = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="Of those figures and tables. [default: 6.5]")
    ] = None,
    measure: Annotated[
        str | None, Option(metavar="steps|reward|success", help="What their curves show.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="episodes|steps", help="What those curves are drawn against.")
    ] = None,
    points: Annotated[
        int | None, Option(metavar="N", help="On each curve. Fewer are smoother.")
    ] = None,
    only: Only = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="HEADING", help="One to keep in the saved tables."),
    ] = None,
    statistics: Annotated[
        bool, Option("--statistics", help="Add the measures by which papers compare methods.")
    ] = False,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="That students are to reach. [default: 0.9]")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="The method to beat. [default: no advice]"),
    ] = None,
) -> None:
    """Rebuild the report from stored results. Several runs give one comparison."""
    from ..loading import load
    from ..report.arranging import run_name
    from ..report.figures import Drawing, pictures_of
    from ..report.findings import across_tasks_table, statistics_table
    from ..report.latex import narrowed, save_as_latex
    from ..report.page import table_of, write_report
    from ..report.plotting import PAGE, save_for_print
    from ..report.tables import print_table
    from ..results.finished_run import choose

    if figures is None and (width or measure or against or points or only or columns):
        raise BadInput(
            "--width, --measure, --against, --points, --only and --column need --figures DIR"
        )
    runs = [load(folder) for folder in folders]
    suffixes = [f"-{number}" * (len(runs) > 1) for number in range(1, len(runs) + 1)]
    tables = {}  # by the name of their file
    if statistics or baseline:
        rival = {key: values[-1] for key, values in _choices(baseline).items()}
        for run, suffix in zip(runs, suffixes, strict=True):
            title = f"Statistics of {run_name(run, runs)}"
            tables[f"statistics{suffix}"] = statistics_table(run, title, threshold, rival)
        if len({run.manifest.conditions[0].task for run in runs}) > 1:
            tables["across-tasks"] = across_tasks_table(runs, rival)
    for table in tables.values():
        print(table.title)
        print_table(table.headings, table.rows, table.labels, table.caption)
    if figures:
        drawing = Drawing(PAGE if width is None else width, measure, against, points)
        saved = {f"summary{s}": table_of(run, "") for run, s in zip(runs, suffixes, strict=True)}
        conditions = [condition for _, condition in choose(runs, _choices(only))]
        saved = narrowed(saved | tables, conditions, columns or [])
        for picture in pictures_of(runs, drawing, _choices(only)):
            save_for_print(picture.figure, figures, picture.name)
        for name, table in saved.items():
            save_as_latex(table, figures / f"{name}.tex", drawing.width)
        print(f"Figures and tables: {figures}")
    out = out or (folders[0] / "report.html" if len(runs) == 1 else Path("comparison.html"))
    write_report(runs, out, [*tables.values()], threshold)
    print(f"Report: {out}")


def watch(
    folder: Annotated[Path, Argument(metavar="DIR", help="A finished run.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .gif or an .mp4. [default: DIR/film.gif]")
    ] = None,
    session: Annotated[int, Option(metavar="N", help="From 0.")] = 0,
    episode: Annotated[
        int | None, Option(metavar="N", help="From 0. [default: the one with the most advice]")
    ] = None,
    only: Only = None,
    experiment: Annotated[
        Path | None, Option(metavar="FILE", help="The run's file, if it used code of yours.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Film an episode of an advised student, beside the same student with no advice."""
    from .. import film

    options: dict[str, Any] = {"session": session, "episode": episode, "experiment": experiment}
    if unknown := (chosen := _choices(only)).keys() - {"task", "student", "teacher", "budget"}:
        raise BadInput(f"conditions cannot be chosen by {min(unknown)!r}")
    options |= chosen
    print(f"Film: {film.watch(folder, out, assignments=assignments or [], **options)}")


def _choices(words: list[str] | None) -> dict[str, list[str]]:
    chosen = defaultdict(list)
    for key, _, value in (word.partition("=") for word in words or ()):
        chosen[key.strip().lower()].append(value.strip())
    return chosen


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
