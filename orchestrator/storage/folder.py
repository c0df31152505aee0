"""A run's folder: whether an experiment may go on in it, its lock, and every change to run.json.

Nothing that a folder holds may be dropped, and nothing that plays differently may be mixed in.
"""

import fcntl
import itertools
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...protocol.errors import BadInput, Fault
from ..experiment.experiment import Experiment
from ..experiment.fingerprints import (
    command_digests,
    condition_fingerprints,
    expert_digests,
    identity,
    program_digests,
    task_digests,
)
from .atomic import DRAFTS, write_json
from .manifest import Manifest, read_manifest
from .shards import scan

MAY_GROW = ("student", "teacher", "budget")
REMEDY = "choose another --out or, if it decides as it did before, add --keep-stored"
OUTPUTS = (
    "episodes.parquet",
    "evaluations.parquet",
    "ledger.parquet",
    "summary.csv",
    "report.html",
    "experts",
    "pieces",
    "teachers",
    "tuned.json",
)


class Mismatch(BadInput):
    """What a folder holds was played by other code."""


@dataclass
class RunFolder:
    path: Path
    manifest: Manifest

    def update(self, **changes: Any) -> None:
        manifest = replace(self.manifest, **changes)
        write_json(self.path / "run.json", msgspec.to_builtins(manifest))
        self.manifest = manifest


@contextmanager
def claim(path: Path, experiment: Experiment, keep_stored: bool = False) -> Iterator[RunFolder]:
    """Hold the folder for this experiment, and record on leaving how the run ended."""
    if not (path / ".lock").exists():  # a folder that is refused gets no lock file
        manifest_for(path, experiment, keep_stored)
    with _locked(path):
        folder = RunFolder(path, manifest_for(path, experiment, keep_stored))
        earlier = earlier_manifest(path)
        for draft in [*path.glob(DRAFTS), *path.glob(f"*/{DRAFTS}")]:  # left by a crash
            draft.unlink(missing_ok=True)
        folder.update(status="running")
        try:
            yield folder
        except Mismatch:
            RunFolder(path, earlier or folder.manifest).update()
            raise
        except BaseException as error:
            with suppress(Fault):  # the disk may be full, and the first error is the one to tell
                interrupted = isinstance(error, KeyboardInterrupt)
                folder.update(status="interrupted" if interrupted else "failed")
            raise
        folder.update(status="finished")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on a file open for writing, the only kind that holds between hosts on NFS."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise BadInput(f"cannot use {folder} as a folder: {error.strerror}") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another run is writing to {folder}") from None
        yield
    finally:
        os.close(handle)


def manifest_for(folder: Path, experiment: Experiment, keep_stored: bool = False) -> Manifest:
    """The manifest with which this experiment starts or resumes there. It writes nothing."""
    earlier, fingerprints = earlier_manifest(folder), condition_fingerprints(experiment)
    # A condition's tag is its place among all that the folder has seen, and so never changes.
    known = list(dict.fromkeys([*(earlier.fingerprints if earlier else ()), *fingerprints]))
    tags = {fingerprint: tag for tag, fingerprint in enumerate(known)}
    libraries = {name: version(name) for name in ("tutelage", "numba", "numpy", "pyzmq")}
    fields: dict[str, Any] = {
        "experiment": experiment.filled(),
        "identity": identity(experiment),
        # A program that is left out for now may come back to its stored sessions.
        "programs": (earlier.programs if earlier else {}) | program_digests(experiment),
        "versions": {"python": platform.python_version(), **libraries},
        "fingerprints": known,
        "tags": [tags[own] for own in fingerprints],
    }
    if earlier is None:
        return Manifest(**fields)
    manifest = replace(earlier, **fields)
    if not keep_stored:
        _check_programs(folder, experiment, earlier, manifest)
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


def _check_experiment(folder: Path, earlier: Manifest, manifest: Manifest) -> None:
    before = earlier.identity
    changed = [key for key, value in manifest.identity.items() if before.get(key) != value]
    if fixed := [key for key in changed if key not in MAY_GROW]:
        raise BadInput(
            f"{folder} holds a different experiment ({fixed[0]!r} differs): choose another --out"
        )
    if changed and not earlier.fingerprints:
        raise BadInput(
            f"{folder} holds a different experiment ({changed[0]!r} differs), from Tutelage 0.1.0: "
            "to add conditions, first run it once as it was"
        )
    tags = set(manifest.tags)
    for condition in earlier.conditions:
        if condition.tag not in tags:
            raise BadInput(
                f"{folder} holds a different experiment: {condition.label} is changed or left out. "
                "Conditions can only be added, so choose another --out"
            )
    if manifest.experiment["sessions"] < earlier.finished_sessions:
        raise BadInput(
            f"{folder} holds a different experiment, of {earlier.finished_sessions} sessions: "
            "ask for at least as many, or choose another --out"
        )


def _check_programs(
    folder: Path, experiment: Experiment, earlier: Manifest, manifest: Manifest
) -> None:
    """A program may be mended until something that it played is stored."""
    before = earlier.programs
    changed = {name for name, now in manifest.programs.items() if before.get(name, now) != now}
    if not changed:
        return
    stored = scan(folder, manifest.tags, experiment.keys.sessions).finished
    home = experiment.folder
    used = task_digests(experiment)  # it has a part in all that is stored, even in experts
    for condition in itertools.compress(experiment.conditions, map(any, stored)):
        used |= command_digests(condition.student.program(), home)
        for teacher, _, expert in condition.members:
            used |= command_digests(teacher.program(), home)
            if teacher.advises:
                used |= expert_digests(expert, home)
    for name in used:
        if name in changed:
            raise Mismatch(f"{name} has changed since it played in {folder}: {REMEDY}")
