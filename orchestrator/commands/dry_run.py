"""Shows what a run would do, and does none of it."""

from pathlib import Path

from ...protocol.specs import evaluations_in
from ..experiment.experiment import Experiment
from ..preparation.prepare import planned_work
from ..report.tables import print_table
from ..storage import shards
from ..storage.folder import manifest_for


def print_plan(experiment: Experiment, out: Path, keep_stored: bool) -> None:
    keys, conditions = experiment.keys, experiment.conditions
    tags = manifest_for(out, experiment, keep_stored).tags  # it refuses as the run would
    stored = shards.scan(out, tags, keys.sessions).finished.sum(axis=1)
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
    if trials := evaluations_in(keys.episodes, keys.evaluate_every, keys.evaluation_episodes):
        stages.append(("Evaluating", sessions * trials))
    stages.append(("In all", sum(episodes for _, episodes in stages)))
    print_table(
        ["Stage", "Episodes at most", "Steps at most"],
        [[stage, f"{n:,}", f"{n * experiment.world.step_cap:,}"] for stage, n in stages],
        labels=1,
        caption=f"Nothing was written. Results would go to {out}.",
    )
