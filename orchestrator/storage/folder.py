"""A run's folder while the run holds it: the lock, and every change to run.json."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...protocol.errors import BadInput, Fault, traceback_of
from ...protocol.support.file_watch import Note
from ..experiment.experiment import Experiment
from .atomic import DRAFTS, replacing, write_json
from .inputs import Inputs
from .manifest import Manifest
from .resume import Mismatch, earlier_manifest, manifest_for


class RunFolder:
    def __init__(self, path: Path, manifest: Manifest, home: Path) -> None:
        """`home` is the experiment's folder."""
        self.path, self.manifest = path, manifest
        self.inputs = Inputs(manifest.code, manifest.outputs, home)
        self._saved_code = b""

    def update(self, **changes: Any) -> None:
        manifest = replace(self.manifest, outputs=sorted(self.inputs.named_outputs), **changes)
        write_json(self.path / "run.json", msgspec.to_builtins(manifest))
        self.manifest, self._saved_code = manifest, msgspec.json.encode(manifest.code)

    def note(self, notes: list[Note], reported: Iterable[str] = ()) -> None:
        """Record what users' code has read, and what has played, before any result is stored."""
        self.inputs.note(notes)
        for name in reported:
            self.manifest.code[name].reported = True
        if msgspec.json.encode(self.manifest.code) != self._saved_code:
            self.update()


@contextmanager
def claim(path: Path, experiment: Experiment, keep_stored: bool = False) -> Iterator[RunFolder]:
    """Hold the folder for this experiment, and record on leaving how the run ended."""
    with _locked(path):
        folder = RunFolder(path, manifest_for(path, experiment, keep_stored), experiment.folder)
        earlier = (path / "run.json").read_bytes() if earlier_manifest(path) else None
        stored = [*path.glob("pieces/*.npz"), *path.glob("episodes.parquet")]
        if stored and not keep_stored:
            folder.inputs.resume(max(file.stat().st_mtime for file in stored))
        for draft in [*path.glob(DRAFTS), *path.glob(f"*/{DRAFTS}")]:  # left by a crash
            draft.unlink(missing_ok=True)
        for code in experiment.code.values():
            folder.inputs.name(code)
        folder.inputs.note(experiment.notes)
        folder.update(status="running")
        try:
            yield folder
        except BaseException as error:
            with suppress(Fault):  # the first error is the one to tell
                folder.inputs.note([])
            folder.inputs.finish()
            with suppress(Fault):  # the disk may be full
                if isinstance(error, Mismatch) and earlier:
                    with replacing(path / "run.json") as draft:
                        draft.write_bytes(earlier)
                else:
                    interrupted = isinstance(error, KeyboardInterrupt)
                    folder.update(status="interrupted" if interrupted else "failed")
            raise
        folder.inputs.note([])  # a program may have written its log as it ended
        folder.inputs.finish()
        folder.update(status="finished")


@contextmanager
def keeping_tracebacks(path: Path) -> Iterator[None]:
    """If users' code raises, put the whole traceback in the folder's logs, and say so."""
    try:
        yield
    except (BadInput, Fault) as error:
        if traceback := traceback_of(error):
            log = path / "logs" / "traceback.log"
            with suppress(Fault):
                with replacing(log) as draft:
                    draft.write_text(traceback, "utf-8")
                error.args = (f"{error}\nThe whole traceback is in {log}",)
        raise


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
        except OSError:  # some network file systems have no locks
            pass
        yield
    finally:
        os.close(handle)
