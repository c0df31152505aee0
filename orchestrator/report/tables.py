"""The summary as people read it, in the terminal and on the page."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
import rich.table
from rich import box
from rich.console import Console
from rich.table import Column
from rich.text import Text

from ..results.finished_run import FinishedRun


class TextTable(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]
    labels: int  # how many columns are text


def measure_of(summary: pl.DataFrame) -> str:
    """Steps where every step costs about 1, as in the paper; elsewhere the reward."""
    return "steps" if ((summary["steps"] + summary["reward"]).abs() <= 1.001).all() else "reward"


def summary_table(
    summary: pl.DataFrame, settings: Sequence[str] = ()
) -> tuple[list[str], list[list[str]]]:
    """Headings and rows. Columns that would be empty are left out."""
    measure = measure_of(summary)
    rows = [
        {
            "Student": row["student"],
            "Teacher": row["teacher"],
            "Budget": f"{row['budget']:,}",
            **{key.capitalize(): "" if row[key] is None else f"{row[key]:g}" for key in settings},
            "Spent": f"{row['advice']:,.1f}",
            f"{measure.capitalize()} per episode": with_interval(row, measure),
            "Against no advice": with_interval(row, f"{measure}_vs_none", "+"),
            "Unaided": with_interval(row, f"unaided_{measure}"),
        }
        for row in summary.iter_rows(named=True)
    ]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return headings, [[row[heading] for heading in headings] for row in rows]


def with_interval(row: dict[str, Any], name: str, sign: str = "") -> str:
    mean, high = row.get(name), row.get(f"{name}_high")
    if mean is None:
        return ""
    reach = math.nan if high is None else high - mean
    digits = 3 if 0 < max(abs(mean), reach) < 1 else 1
    return f"{mean:{sign}.{digits}f}" + ("" if math.isnan(reach) else f" ± {reach:.{digits}f}")


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int, caption: str = ""
) -> None:
    """The first `labels` columns are text, and the rest are numbers."""
    columns = [
        Column(heading, justify="left" if i < labels else "right", overflow="fold")
        for i, heading in enumerate(headings)
    ]
    table = rich.table.Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe gets each row on one line
    console.print(table)
    console.print(Text(caption))


def print_summary(results: FinishedRun) -> None:
    sessions = results.manifest.experiment["sessions"]
    caption = f"Means of {sessions:,} sessions, with 95% intervals."
    print_table(*summary_table(results.summary), labels=2, caption=caption)
    rows = zip(results.manifest.conditions, results.summary["advice"], strict=True)
    for condition, spent in rows:
        if condition.budget and not spent and condition.kind != "none":
            settings = "".join(f" Its {k} was {v:g}." for k, v in condition.tuned.items())
            label = "{teacher} gave {student} no advice at budget {budget}.".format(**condition.key)
            Console().print(Text(label + settings), soft_wrap=True)
