"""Which conditions are drawn, and on which panel and line."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from ...protocol.errors import BadInput
from ...protocol.settings import suggestion
from ..results.loading import Results
from ..results.tables import KEY

MOST_PANELS, MOST_LINES = 12, 12

Only = Mapping[str, object]
"""For some of task, student, teacher and budget: the value to draw, or a list of them."""

Chosen = list[tuple[Results, dict[str, Any]]]


class Shown(NamedTuple):
    """A condition, and where it is drawn."""

    run: Results
    condition: dict[str, Any]
    panel: str
    line: str

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.condition[name] for name in KEY)

    def ledger(self) -> pl.LazyFrame:
        return self.run.scan("ledger").filter(**dict(zip(KEY, self.key, strict=True)))


def choose(runs: Sequence[Results], only: Only) -> Chosen:
    chosen = [(run, condition) for run in runs for condition in run.record["conditions"]]
    for key, values in only.items():
        if key not in KEY:
            raise BadInput(f"conditions cannot be chosen by {key!r}{suggestion(key, KEY)}")
        wanted = [*map(str, values if isinstance(values, list | tuple | set) else [values])]
        there = dict.fromkeys(str(condition[key]) for _, condition in chosen)
        for value in wanted or [""]:
            if value not in there:
                raise BadInput(f"no condition has the {key} {value!r}{suggestion(value, there)}")
        chosen = [(run, condition) for run, condition in chosen if str(condition[key]) in wanted]
    return chosen


def arrange(runs: Sequence[Results], chosen: Chosen) -> list[Shown]:
    """A panel for each task, student and budget, and a line for each teacher, as far as fits."""
    several_tasks = len({condition["task"] for _, condition in chosen}) > 1
    one_teacher = len({c["teacher"] for _, c in chosen if c["kind"] != "none"}) <= 1
    students_are_lines = one_teacher and len({c["student"] for _, c in chosen}) > 1
    by_panel: dict[str, list[Shown]] = defaultdict(list)
    for run, condition in chosen:
        panel = f"{condition['task']}, " * several_tasks + f"budget {condition['budget']}"
        line = condition["teacher"]
        if students_are_lines:
            line = f"{condition['student']}, {line}"
        else:
            panel = f"{condition['student']}, {panel}"
        line += f" ({run_name(run, runs)})" * (len(runs) > 1)
        by_panel[panel].append(Shown(run, condition, panel, line))
    return [s for lines in list(by_panel.values())[:MOST_PANELS] for s in lines[:MOST_LINES]]


def run_name(run: Results, runs: Sequence[Results]) -> str:
    namesakes = sum(other.folder.name == run.folder.name for other in runs)
    return run.folder.name if namesakes == 1 else f"{run.folder.parent.name}/{run.folder.name}"
