"""Shows what a run would do, and does none of it."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..experiment.experiment import Experiment
from ..preparation.forecast import Stage, forecast
from ..preparation.replay_check import needs_replay
from ..report.tables import print_table
from ..storage import shards
from ..storage.resume import manifest_for


def print_plan(experiment: Experiment, out: Path, keep_stored: bool) -> None:
    keys, conditions = experiment.keys, experiment.conditions
    manifest = manifest_for(out, experiment, keep_stored)
    stored = shards.scan(out, manifest.tags, keys.sessions).finished.sum(axis=1)
    played = np.equal(experiment.played_as(manifest.tags), manifest.tags)
    missing = (keys.sessions - stored) * played
    print_table(
        ["Student", "Teacher", "Budget", "Sessions stored", "Sessions to play"],
        [
            [
                condition.student.name,
                condition.teacher.name,
                f"{condition.budget:,}" if condition.teacher.advises else "any",
                f"{old:,}",
                f"{new:,}",
            ]
            for condition, old, new in compress(
                zip(conditions, stored, missing, strict=True), played
            )
        ],
        labels=2,
        caption=f"Conditions: {played.sum():,}. "
        f"{keys.unit.capitalize()} in a session: {keys.length:,}.",
    )

    replays = not keep_stored and needs_replay(manifest, experiment)
    stages = forecast(experiment, missing.tolist(), ((stored > 0) & replays).tolist())
    columns = list(zip(*stages, strict=True))[1:]
    sums: list[Any] = [None if None in column else sum(column) for column in columns]
    total = Stage("In all", *sums)
    surveyed = " The survey of the task is not counted." * (experiment.survey is not None)
    print_table(
        ["Stage", "Episodes at most", "Steps at most", "Expert calls at most"],
        [
            [stage.name, *("" if n is None else f"{n:,}" for n in stage[1:])]
            for stage in (*stages, total)
        ],
        labels=1,
        caption=f"Nothing was written.{surveyed} Results would go to {out}.",
    )
