"""Whether an experiment may go on in a folder: nothing may be dropped, and nothing mixed in."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.support.file_watch import TASK_CODE, digest
from ...protocol.support.script_objects import references_in
from ..experiment.experiment import UNSETTLED, Experiment, Settled
from ..experiment.fingerprints import identity, without_absolute_paths
from .inputs import changed_files
from .journal import JOURNAL
from .manifest import UNATTRIBUTED, CodeRecord, Manifest, read_manifest

MAY_GROW = ("student", "teacher", "budget")
REMEDY = "choose another --out or, if it decides as it did before, add --keep-stored"
OUTPUTS = (
    "episodes.parquet",
    "evaluations.parquet",
    "ledger.parquet",
    "measures.parquet",
    "summary.csv",
    "report.html",
    "experts",
    "pieces",
    "teachers",
    "tuned.json",
    JOURNAL,
)


class Mismatch(BadInput):
    """What a folder holds was played by another experiment, or by other code."""


def settled_in(folder: Path, home: Path) -> Settled:
    """What the run there has settled, for an experiment whose own folder is `home`."""
    if (earlier := earlier_manifest(folder)) is None:
        return UNSETTLED
    task = earlier.code.get(TASK_CODE, CodeRecord())
    if not task.reported and changed_files(task, home, []):
        return UNSETTLED
    return Settled(earlier.experiment["evaluate_every"], earlier.survey)


def manifest_for(folder: Path, experiment: Experiment, keep_stored: bool = False) -> Manifest:
    """The manifest with which this experiment starts or resumes there. It writes nothing."""
    earlier, filled = earlier_manifest(folder), experiment.filled()
    code = _current_code(folder, experiment, earlier.code, keep_stored) if earlier else {}
    if (
        earlier
        and TASK_CODE in code
        and code[TASK_CODE].revision > earlier.code[TASK_CODE].revision
    ):
        earlier = None  # the task was mended before it played, and its defaults may differ now

    # A condition's tag is its place among all that the folder has seen, and so never changes.
    fingerprints = experiment.fingerprints()
    known = list(dict.fromkeys([*(earlier.fingerprints if earlier else ()), *fingerprints]))
    tags = {fingerprint: tag for tag, fingerprint in enumerate(known)}
    libraries = {
        name: version(name) for name in ("tutelage", "numba", "numpy", "pyzmq", "gymnasium")
    }
    fields: dict[str, Any] = {
        "experiment": without_absolute_paths(filled, experiment.folder),
        "identity": identity(filled),
        "code": code,
        "survey": experiment.survey,
        "versions": {"python": platform.python_version(), **libraries},
        "fingerprints": known,
        "tags": [tags[own] for own in fingerprints],
    }
    if earlier is None:
        return Manifest(**fields)
    if experiment.survey and not earlier.survey and earlier.experiment["task"]["kind"] == "gym":
        raise Mismatch(
            f"{folder} holds a Gymnasium task that an earlier release played with other seeds. It "
            "can be read, but not resumed: choose another --out"
        )
    manifest = replace(earlier, **fields)
    _check_experiment(folder, earlier, manifest)
    return manifest


def earlier_manifest(folder: Path) -> Manifest | None:
    """That of a run which has stored something there."""
    # In this order, since a run that is starting there writes run.json before all else.
    present = [name for name in OUTPUTS if (folder / name).exists()]
    if not (folder / "run.json").exists():
        if present:
            raise BadInput(f"{folder} holds no run, but has a {present[0]}: choose another --out")
        return None
    manifest = read_manifest(folder)
    return manifest if present else None


def _current_code(
    folder: Path, experiment: Experiment, records: dict[str, CodeRecord], keep_stored: bool
) -> dict[str, CodeRecord]:
    """Code may be mended until it has played a stored session. Code that is left out may return."""
    current, home, objects = dict(records), experiment.folder, references_in(experiment.given)
    for name in records.keys() & {*experiment.code, UNATTRIBUTED}:
        record = records[name]
        if not (changed := changed_files(record, home, experiment.notes, objects)):
            continue
        if not record.reported:
            current[name] = CodeRecord(revision=record.revision + 1)
        elif keep_stored:
            files = {path: objects.get(path) or digest(home / path) for path in record.files}
            current[name] = replace(record, files=files)
        else:
            raise Mismatch(f"{changed[0]} has changed since it was used in {folder}: {REMEDY}")
    return current


def _check_experiment(folder: Path, earlier: Manifest, manifest: Manifest) -> None:
    before = earlier.identity
    changed = [key for key, value in manifest.identity.items() if before.get(key) != value]
    if fixed := [key for key in changed if key not in MAY_GROW]:
        raise Mismatch(
            f"{folder} holds a different experiment ({fixed[0]!r} differs): choose another --out"
        )
    if changed and not earlier.fingerprints:
        raise Mismatch(
            f"{folder} holds a different experiment ({changed[0]!r} differs), from Tutelage 0.1.0: "
            "to add conditions, first run it once as it was"
        )
    tags = set(manifest.tags)
    for condition in earlier.conditions:
        if condition.tag not in tags:
            raise Mismatch(
                f"{folder} holds a different experiment: {condition.label} is changed or left out. "
                "Conditions can only be added, so choose another --out"
            )
    if manifest.experiment["sessions"] < earlier.finished_sessions:
        raise Mismatch(
            f"{folder} holds a different experiment, of {earlier.finished_sessions} sessions: "
            "ask for at least as many, or choose another --out"
        )
