"""Runs the comparison of neural students, and rewrites its tables in docs/neural.md.

python docs/make_neural.py FOLDER

Runs are kept in FOLDER, so doing it again resumes.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from make_results import put

from tutelage.orchestrator import Experiment, run
from tutelage.orchestrator.report.tables import with_interval


class Suite(NamedTuple):
    steps: dict[str, int]  # by task
    small: int  # budgets
    large: int
    groups: list[str]


SUITES = {
    "vectors": Suite(
        {"CartPole-v1": 30_000, "Acrobot-v1": 30_000, "LunarLander-v3": 60_000},
        100,
        2000,
        ["imitate", "margin", "wrong", "baselines"],
    ),
    "images": Suite(
        {"MinAtar/Breakout-v1": 100_000, "MinAtar/SpaceInvaders-v1": 100_000},
        500,
        10_000,
        ["imitate", "baselines"],
    ),
}
IMITATE, MARGIN = ({"kind": "dqn", "name": name, "advice": name} for name in ("imitate", "margin"))
WRONG = {"kind": "regret", "name": "wrong", "noise": 1.0}
BASELINES = [
    {"kind": "dqn", "name": "early", "advice": "informed"},
    {"kind": "dqn", "preset": "rcmp", "ask_threshold": 3e-4},
    {"kind": "dqn", "preset": "state-novelty", "ask_threshold": 3e-4},
    {"kind": "dqn", "preset": "advice-novelty", "ask_threshold": 3e-4},
    {"kind": "dqn", "preset": "air", "sure_quantile": 0.4},
    {"kind": "dqn", "preset": "sua", "ask_threshold": 0.2},
]


def keys_of(group: str, suite: Suite) -> dict[str, Any]:
    student, teacher, budget = {
        "imitate": (IMITATE, ["none", "regret"], [suite.small, suite.large]),
        "margin": (MARGIN, "regret", [suite.small, suite.large]),
        "wrong": (IMITATE, WRONG, suite.small),
        "baselines": (BASELINES, "early", suite.large),
    }[group]
    return {"student": student, "teacher": teacher, "budget": budget}


def expert_of(folder: Path, task: str) -> Path:
    """From a run that does little but learn it."""
    keys = {"student": "dqn", "teacher": "early", "sessions": 1, "steps": 10}
    experiment = Experiment(task=f"gym:{task}", expert={"kind": "learned", "learners": 1}, **keys)
    run(experiment, folder / task / "expert", workers=1, report=False)
    (file,) = (folder / task / "expert" / "experts").glob("*.npz")
    return file.resolve()


def summary_of(folder: Path, suite: Suite, task: str, group: str) -> pl.DataFrame:
    experiment = Experiment(
        task=f"gym:{task}",
        expert={"kind": "learned", "load": expert_of(folder, task)},
        steps=suite.steps[task],
        sessions=10,
        evaluation_episodes=2,
        **keys_of(group, suite),
    )
    return run(experiment, folder / task / group, workers=1, report=False).summary


def cells(rows: pl.DataFrame, measure: str) -> list[str]:
    return [with_interval(row, measure) for row in rows.iter_rows(named=True)]


def write_scores(name: str, suite: Suite, summary: pl.DataFrame) -> None:
    budget = pl.when(teacher="none").then(0).otherwise("budget").alias("budget")
    rightly = summary.filter(pl.col("teacher") != "wrong").with_columns(budget)
    once = rightly.unique(["task", "student", "budget"], maintain_order=True)
    methods = once.sort("budget", maintain_order=True).group_by(
        "student", "budget", maintain_order=True
    )
    rows = []
    for (student, pieces), own in methods:
        spent = [" / ".join(f"{mean:,.0f}" for mean in own[cost]) for cost in ("advice", "watched")]
        rows.append(
            [student if pieces else "no advice", f"{pieces:,}", *cells(own, "score"), *spent]
        )
    put("neural.md", name, ["Method", "Budget", *suite.steps, "Advice", "Steps watched"], rows)


def write_late_scores(suite: Suite, summary: pl.DataFrame) -> None:
    late = summary.filter(student="imitate", budget=suite.small)
    by_teacher = late.group_by("teacher", maintain_order=True)
    rows = [[teacher, *cells(own, "late_score")] for (teacher,), own in by_teacher]
    put("neural.md", "wrong", ["Teacher", *suite.steps], rows)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, suite in SUITES.items():
        summaries = [
            summary_of(folder, suite, task, group) for group in suite.groups for task in suite.steps
        ]
        write_scores(name, suite, summary := pl.concat(summaries, how="diagonal_relaxed"))
        if "wrong" in suite.groups:
            write_late_scores(suite, summary)
