"""Whether an experiment may go on in a folder: nothing may be dropped, and nothing mixed in."""

import itertools
from pathlib import Path
from typing import Any

from ...protocol.errors import BadInput
from ..experiment import Experiment
from ..inputs import command_digests, expert_digests, task_digests
from .pieces import take_stock

MAY_GROW = ("student", "teacher", "budget")
REMEDY = "choose another --out or, if it decides as it did before, add --keep-stored"

RunRecord = dict[str, Any]


class Mismatch(BadInput):
    """What a folder holds was played by other code."""


def check_experiment(folder: Path, earlier: RunRecord, record: RunRecord) -> None:
    before = earlier.get("identity", {})
    changed = [key for key, value in record["identity"].items() if before.get(key) != value]
    if fixed := [key for key in changed if key not in MAY_GROW]:
        raise BadInput(
            f"{folder} holds a different experiment ({fixed[0]!r} differs): choose another --out"
        )
    if changed and "fingerprints" not in earlier:
        raise BadInput(
            f"{folder} holds a different experiment ({changed[0]!r} differs), from Tutelage 0.1.0: "
            "to add conditions, first run it once as it was"
        )
    tags = set(record["tags"])
    for number, condition in enumerate(earlier.get("conditions", ())):
        if condition.get("tag", number) not in tags:
            label = "{student} with {teacher} at budget {budget}".format(**condition)
            raise BadInput(
                f"{folder} holds a different experiment: {label} is changed or left out. "
                "Conditions can only be added, so choose another --out"
            )
    if record["experiment"]["sessions"] < earlier["finished_sessions"]:
        raise BadInput(
            f"{folder} holds a different experiment, of {earlier['finished_sessions']} sessions: "
            "ask for at least as many, or choose another --out"
        )


def check_programs(
    folder: Path, experiment: Experiment, earlier: RunRecord, record: RunRecord
) -> None:
    """A program may be mended until something that it played is stored."""
    before = earlier.get("programs", {})
    changed = {name for name, now in record["programs"].items() if before.get(name, now) != now}
    if not changed:
        return
    stored = take_stock(folder, record["tags"], experiment.keys.sessions).finished
    home = experiment.folder
    used = task_digests(experiment)  # it has a part in all that is stored, even in experts
    for condition in itertools.compress(experiment.conditions, map(any, stored)):
        used |= command_digests(condition.student.program(), home)
        for teacher, _ in experiment.panel(condition):
            used |= command_digests(teacher.program(), home)
            if teacher.advises:
                used |= expert_digests(experiment.expert_of(teacher.expert, "expert"), home)
    for name in used:
        if name in changed:
            raise Mismatch(f"{name} has changed since it played in {folder}: {REMEDY}")
