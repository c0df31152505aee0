"""Claims a folder for a run, and keeps its run.json."""

import fcntl
import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...protocol.errors import BadInput, Fault
from ..experiment import Experiment
from ..inputs import identity, program_digests
from .writing import DRAFTS, write_json

FORMAT = 1
PLAYED = ("pieces", "teachers", "tuned.json")  # these depend on what users' programs do
OUTPUTS = (
    "episodes.parquet",
    "evaluations.parquet",
    "ledger.parquet",
    "summary.csv",
    "report.html",
    "experts",
    *PLAYED,
)


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        found, _ = record["format"], record["experiment"]
    except OSError as error:
        raise BadInput(f"{folder} holds no run: cannot read run.json: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{path} is not the record of a Tutelage run") from None
    if found != FORMAT:
        raise BadInput(f"{path} has format {found}, and this release reads {FORMAT}: upgrade")
    return record


def save_record(folder: Path, record: dict[str, Any]) -> None:
    write_json(folder / "run.json", record)


@contextmanager
def claim(folder: Path, experiment: Experiment) -> Iterator[dict[str, Any]]:
    """Hold the folder for this experiment. Yields its record, which is saved on leaving."""
    record_for(folder, experiment)  # so that a folder that is refused gets no lock file
    with _locked(folder):
        record = record_for(folder, experiment)
        for draft in [*folder.glob(DRAFTS), *folder.glob(f"*/{DRAFTS}")]:  # left by a crash
            draft.unlink(missing_ok=True)
        save_record(folder, record)
        try:
            yield record
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(Fault):  # the disk may be full, and the first error is the one to tell
                save_record(folder, record | {"status": status})
            raise
        record["status"] = "finished"
        save_record(folder, record)


def record_for(folder: Path, experiment: Experiment) -> dict[str, Any]:
    """The record with which this experiment starts or resumes there. It writes nothing."""
    record = {
        "format": FORMAT,
        "status": "running",
        "experiment": experiment.filled(),
        "identity": identity(experiment),
        "programs": program_digests(experiment),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("tutelage", "numba", "numpy", "pyzmq")},
    }
    # In this order, since a run that is starting there writes run.json before all else.
    present = [name for name in OUTPUTS if (folder / name).exists()]
    if not (folder / "run.json").exists():
        if present:
            raise BadInput(f"{folder} holds no run, but has a {present[0]}: choose another --out")
        return record | {"finished_sessions": 0}
    earlier = read_record(folder)
    _check_experiment(folder, earlier, record)
    if set(present) & set(PLAYED):
        _check_code(folder, earlier, record)
    return earlier | record


def _check_experiment(folder: Path, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    for key, value in record["identity"].items():
        if earlier.get("identity", {}).get(key) != value:
            raise BadInput(
                f"{folder} holds a different experiment ({key!r} differs): choose another --out"
            )
    if record["experiment"]["sessions"] < earlier["finished_sessions"]:
        raise BadInput(
            f"{folder} holds a different experiment, of {earlier['finished_sessions']} sessions: "
            "ask for at least as many, or choose another --out"
        )


def _check_code(folder: Path, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    """Sessions that other code played must not be mixed in."""
    then, now = earlier["versions"]["tutelage"], record["versions"]["tutelage"]
    if then != now:
        raise BadInput(
            f"{folder} was played by Tutelage {then}, and this is {now}: "
            "resume it with that version, or choose another --out"
        )
    for name, digest in record["programs"].items():
        if earlier.get("programs", {}).get(name, digest) != digest:
            raise BadInput(
                f"{name} has changed since it played in {folder}: choose another --out. "
                'If it decides as it did before, take it out of "programs" in run.json'
            )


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
