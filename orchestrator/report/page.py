"""Puts tables and figures on one self-contained page."""

import base64
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import polars as pl
from matplotlib.figure import Figure

from ..results.loading import Results
from ..results.tables import KEY
from ..results.writing import replacing
from . import figures
from .drawing import render, save_for_print
from .table import measure_of, summary_table


class Table(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]
    labels: int  # how many columns are text


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def write_report(runs: Sequence[Results], path: Path, figure_folder: Path | None = None) -> None:
    """One run's report, or a comparison of several. The figures can be saved for print too."""
    tables = [
        Table(figures.run_name(run, runs), _describe(run), *summary_table(run.summary), labels=2)
        for run in runs
    ]
    records = {figures.run_name(run, runs): run.record for run in runs}
    write_page(path, "Teaching on a budget", tables, list(_pictures(runs)), records, figure_folder)


def write_page(
    path: Path,
    title: str,
    tables: Sequence[Table],
    pictures: Sequence[Picture],
    records: dict[str, dict[str, object]],
    figure_folder: Path | None,
) -> None:
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        title=title,
        tables=tables,
        pictures=[(p, base64.b64encode(render(p.figure, "png")).decode()) for p in pictures],
        settings={
            name: json.dumps({key: record[key] for key in ("experiment", "versions")}, indent=2)
            for name, record in records.items()
        },
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    for picture in pictures if figure_folder else ():
        save_for_print(picture.figure, Path(figure_folder or ""), picture.name)


def _describe(run: Results) -> str:
    keys = run.record["experiment"]
    experts = "".join(
        f" The {expert['kind']} expert takes {expert['steps']:.1f} steps an episode, for a reward"
        f" of {expert['reward']:.1f}{', which is poor' * expert['poor']}."
        for expert in run.record["experts"]
    )
    return (
        f"{run.record['conditions'][0]['task']}: {keys['sessions']:,} sessions of "
        f"{keys['episodes']:,} episodes for each row. Means with 95% intervals; differences are "
        f"between sessions on the same seeds.{experts}"
    )


def _pictures(runs: Sequence[Results]) -> Iterator[Picture]:
    measure = measure_of(pl.concat(run.summary.select("steps", "reward") for run in runs))
    axis = f"{measure.capitalize()} per episode"
    better = "Lower" if measure == "steps" else "Higher"
    shown = figures.arrange(runs)
    total = sum(len(run.record["conditions"]) for run in runs)
    cut = f" Only {len(shown)} of {total} conditions fit here." * (len(shown) < total)
    yield Picture(
        "learning",
        "Learning",
        f"{better} is better. Bands are 95% intervals.{cut}",
        figures.curves(shown, "episodes", measure, axis),
    )
    if evaluated := [s for s in shown if s.run.evaluated]:
        yield Picture(
            "unaided",
            "The student unaided",
            "Alone, greedy and not learning, after each number of episodes.",
            figures.curves(evaluated, "evaluations", measure, axis),
        )
    spenders = {
        (r.folder, *row)
        for r in runs
        for row in r.summary.filter(pl.col("advice") > 0).select(KEY).rows()
    }
    if advised := [s for s in shown if (s.run.folder, *s.key) in spenders]:
        yield Picture(
            "spend",
            "When the budget was spent",
            "Pieces of advice given so far in a session.",
            figures.curves(shown, "episodes", "spent", "Advice given"),
        )
        yield Picture(
            "map",
            "Where advice was given",
            "Darker cells had more advice, on each map's own scale; white ones had none."
            + f" The first {figures.MOST_MAPS} conditions." * (len(advised) > figures.MOST_MAPS),
            figures.advice_maps(advised),
        )
    if learned := [s for s in advised if s.condition["learned"]]:
        yield Picture(
            "learned",
            "What the trained teachers learned",
            "The moments at which each training advised its first four students. "
            "The maps above show where.",
            figures.learned_timing(learned),
        )
