"""Puts tables and figures on one self-contained page."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..results.finished_run import FinishedRun
from ..storage.atomic import replacing
from .arranging import run_name
from .figures import Drawing, Picture, pictures_of
from .findings import budgets_table, findings, logged_table
from .plotting import SCREEN, render
from .tables import TextTable, explanation, remarks, summary_table

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


def write_report(
    runs: Sequence[FinishedRun],
    path: Path,
    more: Sequence[TextTable] = (),
    threshold: float | None = None,
) -> None:
    """One run's report, or a comparison of several. `more` tables follow the summaries."""
    names = [run_name(run, runs) for run in runs]
    tables: list[TextTable | None] = [*map(table_of, runs, names, strict=True), *more]
    for run, name in zip(runs, names, strict=True):
        of = f" ({name})" * (len(runs) > 1)
        tables.append(budgets_table(run, f"How much advice is needed{of}", threshold))
        tables.append(logged_table(run, f"Your own measures{of}"))
    pictures = list(pictures_of(runs, Drawing(SCREEN), {}))
    records = {name: run.record for run, name in zip(runs, names, strict=True)}
    found = {name: findings(run) for run, name in zip(runs, names, strict=True)}
    write_page(path, "Teaching on a budget", [*filter(None, tables)], pictures, records, found)


def write_page(
    path: Path,
    title: str,
    tables: Sequence[TextTable],
    pictures: Sequence[Picture],
    records: dict[str, dict[str, Any]],
    found: Mapping[str, list[str]] = {},
) -> None:
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        found={name: said for name, said in found.items() if said},
        tables=tables,
        pictures=[(p, base64.b64encode(render(p.figure, "svg")).decode()) for p in pictures],
        settings={
            name: json.dumps({key: record[key] for key in ("experiment", "versions")}, indent=2)
            for name, record in records.items()
        },
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def as_html(table: TextTable) -> str:
    return _TEMPLATES.get_template("table.html").render(table=table)


def table_of(run: FinishedRun, title: str) -> TextTable:
    keys = run.manifest.experiment
    experts = "".join(
        f" The {expert['kind']} expert takes {expert['steps']:.1f} steps an episode, for a reward"
        f" of {expert['reward']:.1f}{', which is poor' * expert['poor']}."
        for expert in run.manifest.experts
    )
    if random := run.manifest.random_play:
        experts += f" Random play earns {random.reward:.1f}."
    caption = (
        f"{run.manifest.conditions[0].task}: {keys['sessions']:,} sessions of "
        f"{run.manifest.length:,} {run.manifest.unit} for each row. Means with 95% intervals; "
        f"differences are between sessions on the same seeds. {explanation(run)}{experts}"
    )
    tuned = dict.fromkeys(name for c in run.manifest.conditions for name in c.tuned)
    return TextTable(title, caption, *summary_table(run, list(tuned)), 2, remarks(run))
