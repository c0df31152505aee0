"""The summary as people read it, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl


class Table(NamedTuple):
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
