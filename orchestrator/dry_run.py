"""Shows what a run would do, and does none of it."""

from pathlib import Path

from .experiment import Experiment
from .preparation.staffing import planned_work
from .report.terminal import print_table
from .results import folder, pieces


def print_plan(experiment: Experiment, out: Path) -> None:
    keys, conditions = experiment.keys, experiment.conditions
    folder.record_for(out, experiment)  # it refuses a folder that the run would refuse
    stored = pieces.take_stock(out, len(conditions), keys.sessions).finished.sum(axis=1)
    missing = keys.sessions - stored
    print_table(
        ["Student", "Teacher", "Budget", "Sessions stored", "Sessions to play"],
        [
            [
                condition.student.name,
                condition.teacher.name,
                *(f"{n:,}" for n in (condition.budget, old, new)),
            ]
            for condition, old, new in zip(conditions, stored, missing, strict=True)
        ],
        labels=2,
        caption=f"Conditions: {len(conditions):,}. Episodes in a session: {keys.episodes:,}.",
    )

    sessions = int(missing.sum())
    stages = [*planned_work(experiment), ("Teaching", sessions * keys.episodes)]
    if keys.evaluate_every:
        trials = keys.episodes // keys.evaluate_every * keys.evaluation_episodes
        stages.append(("Evaluating", sessions * trials))
    stages.append(("In all", sum(episodes for _, episodes in stages)))
    print_table(
        ["Stage", "Episodes at most", "Steps at most"],
        [[stage, f"{n:,}", f"{n * experiment.world.step_cap:,}"] for stage, n in stages],
        labels=1,
        caption=f"Nothing was written. Results would go to {out}.",
    )
