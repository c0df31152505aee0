"""Which panel and which line of a figure each condition gets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from ..results.finished_run import Chosen, FinishedRun
from ..storage.manifest import ConditionRecord

MAX_PANELS, MAX_LINES = 12, 12


class Shown(NamedTuple):
    """A condition, and where it is drawn."""

    run: FinishedRun
    condition: ConditionRecord
    panel: str
    line: str

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.condition.key.values())

    def ledger(self) -> pl.LazyFrame:
        return self.run.scan("ledger").filter(**self.condition.key)


def arrange(runs: Sequence[FinishedRun], chosen: Chosen) -> list[Shown]:
    """A panel for each task, student and budget, and a line for each teacher, as far as fits.

    Students that have one teacher each are methods to compare, and so share a panel.
    """
    several_tasks = len({condition.task for _, condition in chosen}) > 1
    pairs = {(c.student, c.teacher) for _, c in chosen if c.kind != "none"}
    one_teacher_each = len(pairs) == len({student for student, _ in pairs})
    students_are_lines = one_teacher_each and len({c.student for _, c in chosen}) > 1
    by_panel: dict[str, list[Shown]] = defaultdict(list)
    for run, condition in chosen:
        panel = f"{condition.task}, " * several_tasks + f"budget {condition.budget}"
        line = condition.teacher
        if students_are_lines:
            line = f"{condition.student}, {line}"
        else:
            panel = f"{condition.student}, {panel}"
        line += f" ({run_name(run, runs)})" * (len(runs) > 1)
        by_panel[panel].append(Shown(run, condition, panel, line))
    return [s for lines in list(by_panel.values())[:MAX_PANELS] for s in lines[:MAX_LINES]]


def run_name(run: FinishedRun, runs: Sequence[FinishedRun]) -> str:
    namesakes = sum(other.folder.name == run.folder.name for other in runs)
    return run.folder.name if namesakes == 1 else f"{run.folder.parent.name}/{run.folder.name}"
