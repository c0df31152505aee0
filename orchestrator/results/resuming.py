"""Whether an experiment may go on in a folder: nothing may be dropped, and nothing mixed in."""

from pathlib import Path
from typing import Any

from ...protocol.errors import BadInput
from ..experiment import Experiment
from ..inputs import command_digests, shared_digests
from .pieces import take_stock

PREPARED = ("teachers", "tuned.json")  # these depend on what students, tasks and experts do
MAY_GROW = ("student", "teacher", "budget")
REMEDY = "choose another --out or, if it decides as it did before, add --keep-stored"

RunRecord = dict[str, Any]


class Mismatch(BadInput):
    """What a folder holds was played by other code."""


def check_experiment(folder: Path, earlier: RunRecord, record: RunRecord) -> None:
    before = earlier.get("identity", {})
    changed = [key for key, value in record["identity"].items() if before.get(key) != value]
    fixed = [key for key in changed if key not in MAY_GROW or "fingerprints" not in earlier]
    if fixed:
        raise BadInput(
            f"{folder} holds a different experiment ({fixed[0]!r} differs): choose another --out"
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
    prepared = any((folder / name).exists() for name in PREPARED)
    played: set[tuple[str, ...]] = set()
    for condition, sessions in zip(experiment.conditions, stored, strict=True):
        if sessions.any() or prepared:
            played.add(condition.student.program())
        if sessions.any():
            played.update(teacher.program() for teacher, _ in experiment.panel(condition))
    used = list(shared_digests(experiment)) if played else []
    for command in filter(None, played):
        used += command_digests(command, experiment.folder)
    for name in used:
        if name in changed:
            raise Mismatch(f"{name} has changed since it played in {folder}: {REMEDY}")
