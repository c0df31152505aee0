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

from ...protocol.support.settings import all_digits
from ..results.finished_run import FinishedRun
from ..storage.manifest import ConditionRecord

MAX_NAMED = 6  # conditions in one remark


class TextTable(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]
    labels: int  # how many columns are text
    remarks: Sequence[str] = ()


def measure_of(summary: pl.DataFrame) -> str:
    """Steps where every step costs about 1, as in the paper; elsewhere the reward."""
    gaps = (summary["steps"] + summary["reward"]).abs().drop_nulls()
    return "steps" if len(gaps) and (gaps <= 1.001).all() else "reward"


def headline_of(run: FinishedRun) -> tuple[str, int]:
    """The column by which conditions are ranked, and the sign of an improvement in it."""
    measure = measure_of(run.summary)
    return "unaided_" * run.evaluated + measure, -1 if measure == "steps" else 1


def once_each(table: pl.DataFrame, run: FinishedRun) -> pl.DataFrame:
    """No budget changes a session without advice, so a reader is shown one, for `any_budget`."""
    silent = [c for c in run.manifest.conditions if c.kind == "none"]
    is_silent = pl.col("teacher").is_in(list({c.teacher for c in silent}))
    shown = table.filter(~is_silent | (pl.col("budget") == pl.first("budget").over("teacher")))
    return shown.with_columns(any_budget=is_silent)


def summary_table(
    run: FinishedRun, settings: Sequence[str] = ()
) -> tuple[list[str], list[list[str]]]:
    """Headings and rows. Columns that would be empty are left out.

    The student unaided comes first, since episodes in training also count the teacher's steps.
    """
    summary = once_each(run.summary, run)
    measure = measure_of(summary)
    evaluated = f"unaided_{measure}" in summary.columns
    shown = {
        f"{measure.capitalize()} per episode": measure,
        "Against no advice": f"{measure}_vs_none",
    }
    if evaluated:
        shown = {
            f"Unaided {measure}": f"unaided_{measure}",
            "Against no advice": f"unaided_{measure}_vs_none",
            "Score": "score",
            "Final": f"final_{measure}",
            "In training": measure,
        }
    rows = [
        {
            "Student": row["student"],
            "Teacher": row["teacher"],
            "Budget": "any" if row["any_budget"] else f"{row['budget']:,}",
            **{
                key.capitalize(): "" if row[key] is None else all_digits(row[key])
                for key in settings
            },
            "Spent": f"{row['advice']:,.1f}",
            **{heading: _cell(row, name) for heading, name in shown.items()},
            "Diverged": f"{row['diverged']:,} of {row['sessions']:,}" if row["diverged"] else "",
        }
        for row in summary.iter_rows(named=True)
    ]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return headings, [[row[heading] for heading in headings] for row in rows]


def _cell(row: dict[str, Any], name: str) -> str:
    shown = with_interval(row, name, "+" * name.endswith("_vs_none"))
    return "diverged" if shown and row["diverged"] == row["sessions"] else shown


def explanation(run: FinishedRun) -> str:
    """What the table's columns mean."""
    if not run.evaluated:
        return "The student was not evaluated alone, so these episodes include the advised steps."
    score = "A score of 0 is random play, and 1 is the expert. " * ("score" in run.summary.columns)
    return (
        "Unaided is an episode of the student alone, over all its evaluations, and Final is the "
        f"last of them. {score}Episodes in training include the advised steps."
    )


def remarks(run: FinishedRun) -> list[str]:
    """What a reader of the table would otherwise miss."""
    manifest, said = run.manifest, list[str]()
    cut = [run.summary[name].sum() for name in run.summary.columns if name.startswith("cut_")]
    if any(cut):
        evaluations = f" and {cut[1]:,} evaluations" if run.evaluated else ""
        said.append(
            f"The step cap of {manifest.imposed_cap:,}, which is not the task's own, cut "
            f"{cut[0]:,} episodes{evaluations}. `task.step_cap` sets it."
        )
    if run.evaluated and manifest.experts and "score" not in run.summary.columns:
        said.append("This run has no score, since no expert earned more than random play.")
    if short := run.sessions["reward"].null_count():
        said.append(
            f"{short:,} sessions ended no episode, so the means in training leave them out."
        )
    alone = {c.student for c in manifest.conditions if c.kind == "none"}
    if alone and (others := sorted({c.student for c in manifest.conditions} - alone)):
        more = f" and {len(others) - MAX_NAMED:,} more" * (len(others) > MAX_NAMED)
        said.append(
            "To compare a student with no advice, add it to the `students` of `none`. These are "
            f"not among them: {', '.join(others[:MAX_NAMED])}{more}."
        )
    random, as_random = manifest.random_play, []
    for condition, row in zip(manifest.conditions, run.summary.iter_rows(named=True), strict=True):
        if condition.sessions_tag != condition.tag:
            continue
        if row["diverged"]:
            said.append(
                f"{name_of(condition)} diverged in {row['diverged']:,} of {row['sessions']:,} "
                "sessions: its values blew up, and a smaller step size may help."
            )
        elif random and _reached(row) <= random.reward + 2 * random.reward_error:
            as_random.append(name_of(condition))
        if condition.budget and not row["advice"] and condition.kind != "none":
            settings = "".join(f" Its {k} was {all_digits(v)}." for k, v in condition.tuned.items())
            label = "{teacher} gave {student} no advice at budget {budget}.".format(**condition.key)
            said.append(label + settings)
    if random and as_random:
        more = f"; and {len(as_random) - MAX_NAMED:,} more" * (len(as_random) > MAX_NAMED)
        said.append(
            f"These students ended no better than random play, which earns {random.reward:.4g} an "
            f"episode: {'; '.join(as_random[:MAX_NAMED])}{more}."
        )
    return said


def name_of(condition: ConditionRecord) -> str:
    return f"{condition.student} with no advice" if condition.kind == "none" else condition.label


def _reached(row: dict[str, Any]) -> float:
    """The student's reward at the end, alone if it was evaluated."""
    reached = row.get("final_reward", row["late_reward"])
    return math.inf if reached is None else float(reached)


def with_interval(row: dict[str, Any], name: str, sign: str = "") -> str:
    mean, high = row.get(name), row.get(f"{name}_high")
    if mean is None:
        return ""
    reach = math.nan if high is None else high - mean
    digits = 2 if "score" in name else 3 if 0 < max(abs(mean), reach) < 1 else 1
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
    caption = f"Means of {sessions:,} sessions, with 95% intervals. {explanation(results)}"
    print_table(*summary_table(results), labels=2, caption=caption)
    for remark in remarks(results):
        Console().print(Text(remark), soft_wrap=True)
