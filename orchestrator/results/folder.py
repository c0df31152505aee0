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
from ..inputs import condition_fingerprints, identity, program_digests
from .resuming import Mismatch, check_experiment, check_programs
from .writing import DRAFTS, write_json

FORMAT = 1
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
def claim(
    folder: Path, experiment: Experiment, keep_stored: bool = False
) -> Iterator[dict[str, Any]]:
    """Hold the folder for this experiment. Yields its record, which is saved on leaving."""
    record_for(folder, experiment, keep_stored)  # so that a refused folder gets no lock file
    with _locked(folder):
        record = record_for(folder, experiment, keep_stored)
        earlier = _earlier(folder)
        for draft in [*folder.glob(DRAFTS), *folder.glob(f"*/{DRAFTS}")]:  # left by a crash
            draft.unlink(missing_ok=True)
        save_record(folder, record)
        try:
            yield record
        except Mismatch:
            save_record(folder, earlier or record)
            raise
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(Fault):  # the disk may be full, and the first error is the one to tell
                save_record(folder, record | {"status": status})
            raise
        record["status"] = "finished"
        save_record(folder, record)


def record_for(folder: Path, experiment: Experiment, keep_stored: bool = False) -> dict[str, Any]:
    """The record with which this experiment starts or resumes there. It writes nothing."""
    fingerprints = condition_fingerprints(experiment)
    record = {
        "format": FORMAT,
        "status": "running",
        "experiment": experiment.filled(),
        "identity": identity(experiment),
        "programs": program_digests(experiment),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("tutelage", "numba", "numpy", "pyzmq")},
    }
    earlier = _earlier(folder)

    # A condition's tag is its place among all that the folder has seen, and so never changes.
    known = list(dict.fromkeys([*(earlier or {}).get("fingerprints", ()), *fingerprints]))
    places = {fingerprint: tag for tag, fingerprint in enumerate(known)}
    record |= {"fingerprints": known, "tags": [places[own] for own in fingerprints]}
    if earlier is None:
        return record | {"finished_sessions": 0}

    if not keep_stored:
        check_programs(folder, experiment, earlier, record)
    check_experiment(folder, earlier, record)
    # A program that is left out for now may come back to its stored sessions.
    return earlier | record | {"programs": earlier.get("programs", {}) | record["programs"]}


def _earlier(folder: Path) -> dict[str, Any] | None:
    """The record of a run that has stored something there."""
    # In this order, since a run that is starting there writes run.json before all else.
    present = [name for name in OUTPUTS if (folder / name).exists()]
    if not (folder / "run.json").exists():
        if present:
            raise BadInput(f"{folder} holds no run, but has a {present[0]}: choose another --out")
        return None
    record = read_record(folder)
    return record if present else None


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
