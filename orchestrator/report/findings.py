"""What a run found, in a few sentences, and the tables that a report adds to the summary."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ..results import comparison
from ..results.finished_run import FinishedRun
from ..results.statistics import estimate, shared_unit, with_units
from ..results.summary import differences
from ..storage.manifest import KEY, ConditionRecord
from .tables import MAX_NAMED, TextTable, headline_of, name_of, once_each, with_interval

RIVALS = 12  # the next best conditions, with which the best is compared


def findings(run: FinishedRun) -> list[str]:
    measure, sign = headline_of(run)
    by_key = {tuple(c.key.values()): c for c in run.manifest.conditions}
    rows = (
        once_each(run.summary, run)
        .drop_nulls(measure)
        .sort(-sign * pl.col(measure), maintain_order=True)
    )
    ranked = [(by_key[tuple(row[key] for key in KEY)], row) for row in rows.iter_rows(named=True)]
    if len(ranked) < 2:
        return []
    (best, row), others = ranked[0], [condition for condition, _ in ranked[1 : RIVALS + 1]]
    what = f"{measure.removeprefix('unaided_')} an episode{', unaided' * run.evaluated}"
    said = [f"The best condition is {name_of(best)}, with {with_interval(row, measure)} {what}."]
    if run.manifest.experiment["sessions"] < 2:
        return [*said, "One session cannot show whether any difference is clear."]

    def gap_to(rival: ConditionRecord) -> dict[str, Any]:
        pair = run.sessions_in(best), run.sessions_in(rival)
        return differences(*pair, shared_unit(best, rival), [measure]).row(0, named=True)

    close = [rival for rival in others if _direction(gap_to(rival), measure) != sign]
    if close:
        said.append(f"It cannot be told apart from {_names(close)}.")
    else:
        whom = "every other" if len(ranked) <= RIVALS + 1 else f"the next {RIVALS}"
        said.append(f"It is clearly ahead of {whom}. The nearest is {name_of(others[0])}.")
    advised = [(c, own) for c, own in ranked if own[f"{measure}_vs_none"] is not None]
    verdicts = {sign: "Clearly better than no advice", -sign: "Clearly worse than no advice"}
    for direction, verdict in (verdicts | {0: "Not clearly different from no advice"}).items():
        if named := [c for c, own in advised if _direction(own, f"{measure}_vs_none") == direction]:
            said.append(f"{verdict}: {_names(named)}.")
    return [
        *said,
        "A difference is clear if its 95% interval, over sessions on the same seeds, excludes 0. "
        "No allowance is made for the number of comparisons.",
    ]


def _direction(row: dict[str, Any], name: str) -> int:
    low, high = row[f"{name}_low"] or 0, row[f"{name}_high"] or 0
    return int(low > 0) - int(high < 0)


def _names(conditions: list[ConditionRecord]) -> str:
    more = f"; and {len(conditions) - MAX_NAMED:,} more" * (len(conditions) > MAX_NAMED)
    return "; ".join(map(name_of, conditions[:MAX_NAMED])) + more


def statistics_table(
    run: FinishedRun, title: str, threshold: float | None, baseline: comparison.Baseline
) -> TextTable:
    table = once_each(comparison.statistics(run, threshold, baseline), run)
    scored = comparison.scale_of(run) == "score"
    columns = {"Area": "area", "Final": "final", "Jump-start": "jump_start"}
    caption = (
        f"{run.manifest.conditions[0].task}, {run.manifest.experiment['sessions']:,} sessions: the "
        f"student unaided, as a {'score' if scored else 'reward'}, with 95% intervals. "
    )
    if "reached" in table.columns:
        level = comparison.USUAL_THRESHOLD if threshold is None else threshold
        columns |= {f"Reached {level:g}": "reached", "Median steps to it": "steps_to_threshold"}
        caption += "A median is missing where half of the sessions never got there. "
    return _table(title, caption + _BEATS, table, columns | _POOLED, ".2f" if scored else ".1f")


def across_tasks_table(runs: Sequence[FinishedRun], baseline: comparison.Baseline) -> TextTable:
    table = once_each(comparison.compare(runs, baseline), runs[0])
    tasks = ", ".join(run.manifest.conditions[0].task for run in runs)
    caption = f"Scores on {tasks}, with 95% intervals from resampling within each. {_BEATS}"
    return _table("Across tasks", caption, table, _POOLED, ".2f")


def budgets_table(run: FinishedRun, title: str, threshold: float | None) -> TextTable | None:
    scored = "score" in run.summary.columns
    if run.summary["budget"].n_unique() < 2 or not run.evaluated or not (scored or threshold):
        return None
    level = comparison.USUAL_THRESHOLD if threshold is None else threshold
    rows = [
        [row["student"], row["teacher"], _range(row, "budget", ",.0f") or "more than was played"]
        for row in comparison.advice_needed(run, level).iter_rows(named=True)
    ]
    caption = (
        f"The budget at which the mean {'score' if scored else 'unaided reward'} reaches "
        f"{level:g}, between the budgets that were played. At the smallest, less may do."
    )
    return TextTable(title, caption, ["Student", "Teacher", "Budget"], rows, 2) if rows else None


def logged_table(run: FinishedRun, title: str) -> TextTable | None:
    if run.measures is None:
        return None
    by = [*KEY, "role", "name"]
    last = run.measures.group_by(*by, "session", maintain_order=True).agg(pl.col("value").last())
    means = estimate(with_units(last.lazy(), run.manifest.conditions), by, ["value"])
    rows = [
        [*_labels(row), f"{row['name']} ({row['role']})", _range(row, "value", ".4g")]
        for row in once_each(means, run).iter_rows(named=True)
    ]
    caption = "The last value that each session logged: means with 95% intervals."
    return TextTable(title, caption, ["Student", "Teacher", "Budget", "Measure", "Value"], rows, 4)


_POOLED = {"Interquartile mean": "iqm", "Beats the baseline": "beats"}
_BEATS = "Beats the baseline is the chance that a session beats one of the baseline."


def _table(
    title: str, caption: str, table: pl.DataFrame, columns: dict[str, str], form: str
) -> TextTable:
    forms = {"reached": ".0%", "steps_to_threshold": ",.0f", "beats": ".2f"}
    rows = [
        [*_labels(row), *(_range(row, name, forms.get(name, form)) for name in columns.values())]
        for row in table.iter_rows(named=True)
    ]
    return TextTable(title, caption, ["Student", "Teacher", "Budget", *columns], rows, 2)


def _labels(row: dict[str, Any]) -> list[str]:
    return [row["student"], row["teacher"], "any" if row["any_budget"] else f"{row['budget']:,}"]


def _range(row: dict[str, Any], name: str, form: str) -> str:
    value, low, high = (row.get(name + end) for end in ("", "_low", "_high"))
    if value is None or low is None:
        return "" if value is None else f"{value:{form}}"
    return f"{value:{form}} [{low:{form}}, {'more' if high is None else format(high, form)}]"
