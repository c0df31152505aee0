"""Claims a folder for a run, and keeps its run.json."""

import fcntl
import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...protocol.errors import BadInput
from .writing import write_json

FORMAT = 1
OUTPUTS = (
    "episodes.parquet",
    "evaluations.parquet",
    "ledger.parquet",
    "summary.csv",
    "report.html",
    "tuned.json",
    "pieces",
    "experts",
    "teachers",
)
FREE_TO_CHANGE = ("sessions", "deadline")  # they alter no session's result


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


@contextmanager
def claim(folder: Path, experiment: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Hold the folder for this experiment. Yields its record, which is saved on leaving."""
    with _locked(folder):
        earlier = _earlier_record(folder, experiment)
        record = earlier | {
            "format": FORMAT,
            "status": "running",
            "experiment": experiment,
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("tutelage", "numba", "numpy", "pyzmq")},
        }
        write_json(folder / "run.json", record)
        try:
            yield record
            record["status"] = "finished"
        except BaseException as error:
            record["status"] = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            raise
        finally:
            write_json(folder / "run.json", record)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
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


def _earlier_record(folder: Path, experiment: dict[str, Any]) -> dict[str, Any]:
    if not (folder / "run.json").exists():
        for name in OUTPUTS:
            if (folder / name).exists():
                raise BadInput(f"{folder} holds no run, but has a {name}: choose another --out")
        return {}
    record = read_record(folder)
    stored = record["experiment"]
    for key, value in experiment.items():
        if key not in FREE_TO_CHANGE and stored.get(key) != value:
            raise BadInput(
                f"{folder} holds a different experiment ({key!r} differs): choose another --out"
            )
    if experiment["sessions"] < stored["sessions"]:
        raise BadInput(
            f"{folder} holds a different experiment, of {stored['sessions']} sessions: "
            "ask for at least as many, or choose another --out"
        )
    return record
