"""Runs the comparison of neural students, and rewrites its tables in docs/neural.md.

python docs/make_neural.py FOLDER [vectors] [images] [wrong]

Runs are kept in FOLDER, so doing it again resumes.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from make_results import put
from scipy import stats

from tutelage.orchestrator import Experiment, Results, run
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
        ["imitate", "margin", "baselines"],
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
    student, teacher, budget, sessions = {
        "imitate": (IMITATE, ["none", "regret"], [suite.small, suite.large], 10),
        "margin": (MARGIN, "regret", [suite.small, suite.large], 10),
        "baselines": (BASELINES, "early", suite.large, 10),
        "wrong": (IMITATE, ["none", WRONG], suite.small, 40),  # late scores vary the most
    }[group]
    return {"student": student, "teacher": teacher, "budget": budget, "sessions": sessions}


def expert_of(folder: Path, task: str) -> Path:
    """From a run that does little but learn it."""
    keys = {"student": "dqn", "teacher": "early", "sessions": 1, "steps": 10}
    experiment = Experiment(task=f"gym:{task}", expert={"kind": "learned", "learners": 1}, **keys)
    run(experiment, folder / task / "expert", workers=1, report=False)
    (file,) = (folder / task / "expert" / "experts").glob("*.npz")
    return file.resolve()


def play(folder: Path, suite: Suite, task: str, group: str) -> Results:
    experiment = Experiment(
        task=f"gym:{task}",
        expert={"kind": "learned", "load": expert_of(folder, task)},
        steps=suite.steps[task],
        evaluation_episodes=2,
        **keys_of(group, suite),
    )
    return run(experiment, folder / task / group, workers=1, report=False)


def scores(folder: Path, name: str) -> None:
    suite = SUITES[name]
    runs = [play(folder, suite, task, group) for group in suite.groups for task in suite.steps]
    summary = pl.concat([own.summary for own in runs], how="diagonal_relaxed")
    budget = pl.when(teacher="none").then(0).otherwise("budget").alias("budget")
    once = summary.with_columns(budget).unique(["task", "student", "budget"], maintain_order=True)
    methods = once.sort("budget", maintain_order=True).group_by(
        "student", "budget", maintain_order=True
    )
    rows = []
    for (student, pieces), own in methods:
        cells = [with_interval(row, "score") for row in own.iter_rows(named=True)]
        spent = [" / ".join(f"{mean:,.0f}" for mean in own[cost]) for cost in ("advice", "watched")]
        rows.append([student if pieces else "no advice", f"{pieces:,}", *cells, *spent])
    put("neural.md", name, ["Method", "Budget", *suite.steps, "Advice", "Steps watched"], rows)


def wrong_advice(folder: Path) -> None:
    suite, rows, differences = SUITES["vectors"], [], []
    for task in suite.steps:
        results = play(folder, suite, task, "wrong")
        cells = [with_interval(row, "late_score") for row in results.summary.iter_rows(named=True)]
        late = results.sessions.pivot("teacher", index="session", values="late_score")
        differences.append((late["wrong"] - late["none"]).to_numpy())
        rows.append([task, *cells, signed_interval(differences[-1])])
    rows.append(["The mean of the tasks", "", "", signed_interval(np.mean(differences, axis=0))])
    put("neural.md", "wrong", ["Task", "No advice", "Wrong advice", "Paired difference"], rows)


def signed_interval(differences: np.ndarray) -> str:
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{(low + high) / 2:+.2f} ± {(high - low) / 2:.2f}"


if __name__ == "__main__":
    for name in sys.argv[2:] or [*SUITES, "wrong"]:
        if name == "wrong":
            wrong_advice(Path(sys.argv[1]))
        else:
            scores(Path(sys.argv[1]), name)
