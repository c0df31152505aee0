"""Runs the comparison of neural students, and rewrites its tables in docs/neural.md.

python docs/make_neural.py FOLDER

Runs are kept in FOLDER, so doing it again resumes.
"""

import sys
from pathlib import Path

import polars as pl
from make_results import put

from tutelage.orchestrator import Experiment, run
from tutelage.orchestrator.report.tables import with_interval

TASKS = {"CartPole-v1": 30_000, "Acrobot-v1": 30_000, "LunarLander-v3": 60_000}
SMALL, LARGE = 100, 2000
BASELINES = [
    {"kind": "dqn", "name": "early", "advice": "informed"},
    {"kind": "dqn", "preset": "rcmp"},
    {"kind": "dqn", "preset": "state-novelty"},
    {"kind": "dqn", "preset": "advice-novelty"},
    {"kind": "dqn", "preset": "air", "sure_quantile": 0.5},
    {"kind": "dqn", "preset": "sua"},
]
WRONG = {"kind": "regret", "name": "wrong", "noise": 1.0}
GROUPS = {
    "imitate": {
        "student": {"kind": "dqn", "name": "imitate"},
        "teacher": ["none", "regret", WRONG],
    },
    "baselines": {"student": BASELINES, "teacher": "early", "budget": [SMALL, LARGE]},
}
PLAYED = {"imitate": list(TASKS), "baselines": list(TASKS)[:2]}  # the tasks of each group


def summary_of(folder: Path, task: str, group: str) -> pl.DataFrame:
    """The first group learns the expert, and the others load it."""
    expert = {"kind": "learned", "learners": 1}
    if group != "imitate":
        (file,) = (folder / task / "imitate" / "experts").glob("*.npz")
        expert = {"kind": "learned", "load": file.resolve()}
    keys = {"steps": TASKS[task], "sessions": 10, "evaluation_episodes": 2, "budget": SMALL}
    experiment = Experiment(task=f"gym:{task}", expert=expert, **keys | GROUPS[group])
    return run(experiment, folder / task / group, workers=1, report=False).summary


def write_tables(summary: pl.DataFrame) -> None:
    def cells(rows: pl.DataFrame, measure: str) -> list[str]:
        shown = [with_interval(row, measure) for row in rows.iter_rows(named=True)]
        return shown + ["not run"] * (len(TASKS) - len(shown))

    advised = summary.filter(pl.col("teacher") != "wrong").sort("budget", maintain_order=True)
    rows = []
    for (student, teacher, budget), own in advised.group_by(
        "student", "teacher", "budget", maintain_order=True
    ):
        seen = " / ".join(f"{steps:,.0f}" for steps in own["watched"])
        given = " / ".join(f"{pieces:,.0f}" for pieces in own["advice"])
        name = ["no advice", 0] if teacher == "none" else [student, f"{budget:,}"]
        rows.append([*name, *cells(own, "score"), given, seen])
    put("neural.md", "scores", ["Method", "Budget", *TASKS, "Advice", "Steps watched"], rows)

    late = summary.filter(student="imitate").group_by("teacher", maintain_order=True)
    rows = [[teacher, *cells(own, "late_score")] for (teacher,), own in late]
    put("neural.md", "wrong", ["Teacher", *TASKS], rows)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    summaries = [summary_of(folder, task, group) for group in GROUPS for task in PLAYED[group]]
    write_tables(pl.concat(summaries, how="diagonal_relaxed"))
