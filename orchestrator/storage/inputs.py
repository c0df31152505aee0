"""The files that users' code reads, by their content. No result outlives a change to one.

Roles note each file that Python opens for them (see `protocol.support.file_watch`). What is opened
in some other way cannot be seen, so a file that a command, a setting or a script names counts too,
unless it turns out to be written.
"""

import itertools
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...protocol.errors import Fault
from ...protocol.support.file_watch import WRITES, Note, digest, users_file
from ...protocol.support.script_objects import references_in
from ...protocol.support.settings import UsersCode
from ...protocol.support.user_modules import source_of
from ..experiment.fingerprints import fingerprint
from .manifest import SCRIPTS, CodeRecord

NATIVE = {".bin", ".csv", ".db", ".feather", ".h5", ".hdf5", ".jpg", ".mat", ".nc", ".onnx"}
NATIVE |= {".parquet", ".png", ".pt", ".safetensors", ".sqlite", ".tflite", ".urdf", ".xml"}
"""The files that a Python script may hand to a compiled library, which opens them unseen."""

_QUOTED = re.compile(r"""["'`]([\w./~ -]{1,200})["'`]""")


def changed_files(
    record: CodeRecord, home: Path, surveyed: list[Note], objects: Mapping[str, str] = {}
) -> list[str]:
    """A survey may just have rewritten a file, which then counts as the survey first found it.

    A script's functions and classes count as files too, and `objects` has their digests.
    """
    first = {note.path: note for note in reversed(surveyed) if note.path in record.rewritten}
    found = dict(objects) | {
        path: record.rewritten[path] if note.use in WRITES else note.digest
        for path, note in first.items()
    }
    files = record.files | record.rewritten
    return [path for path in files if (found.get(path) or digest(home / path)) != files[path]]


class Inputs:
    """Keeps the records of a manifest up to date while a run goes on."""

    def __init__(self, records: dict[str, CodeRecord], outputs: list[str], home: Path) -> None:
        self.records, self.home = records, home
        self.outputs = set(outputs)
        self.named_outputs = set(outputs)  # the next run would take these for inputs again
        self.unsure: set[str] = set()  # named, and not seen to be read
        self.read: set[str] = set()
        self.conflict: str | None = None  # a file of which two versions have been read

        # Files that are both read and written. They may change until the run finishes.
        self.opened = {(code, path) for code, own in records.items() for path in own.rewritten}
        self.rewritten = {path for _, path in self.opened}
        self.logs: set[str] = set()
        for record in records.values():
            record.rewritten = {}

        self.played_until: dict[str, float] = {}  # when each code last added to stored sessions
        self.late: str | None = None  # a file that is read now, but is newer than that

    def resume(self, stored_at: float) -> None:
        """Stored sessions may have looked for a file that has only been made since that time."""
        played = [code for code, own in self.records.items() if own.reported and own.watched]
        self.played_until = dict.fromkeys(played, stored_at)

    def finish(self) -> None:
        """A file that the code both reads and writes counts as this run leaves it, but for logs."""
        written = (self.outputs | self.rewritten) - self.logs
        for code, path in self.opened:
            if path in written and (self.home / path).is_file():
                self.records[code].rewritten[path] = digest(self.home / path)

    def name(self, code: UsersCode) -> None:
        """Before it plays: add the files that its settings name."""
        record = self.records.setdefault(code.name, CodeRecord())
        if objects := references_in(code.arguments):
            record.files, record.watched = record.files | objects, True
        source = code.module and source_of(code.module, code.folder)
        for word in [*_words(code.arguments), *([str(source)] if source else [])]:
            self._add_named(code.name, self.home / os.path.expanduser(word))  # noqa: PTH111

    def note(self, notes: list[Note]) -> None:
        """Raises a fault, now and ever after, if one run has read two versions of a file."""
        for code, use, path, found in notes:
            if code not in self.records:
                continue
            self.records[code].watched = True
            known = self.records[code].files.get(path)
            if use == "appended":
                self.logs.add(path)
            elif use not in WRITES:
                self.opened.add((code, path))
            if use in WRITES or (use == "new" and (not known or path in self.unsure - self.read)):
                self._is_output(path)
            else:
                self._add(code, path, found, is_read=use != "opened")
        for path in self.unsure - self.read - self.outputs:
            if any(
                r.files.get(path, "") not in ("", digest(self.home / path))
                for r in self.records.values()
            ):
                self._is_output(path)
        if self.late and self.late not in self.outputs:
            raise Fault(
                f"{self.late} is read now, but was made after the stored sessions were played: "
                "remove it and resume, add --keep-stored, or choose another --out"
            )
        if self.conflict:
            raise Fault(
                f"{self.conflict} changed while the run was reading it, so what was played with it "
                "since is not kept: put it back and resume, or choose another --out"
            )

    def _add(self, code: str, path: str, found: str, is_read: bool) -> None:
        files = self.records[code].files
        if path in self.outputs:
            return
        (self.read if is_read else self.unsure).add(path)
        if is_read and files.get(path, found) != found:
            self.conflict = self.conflict or path
        if path not in files and is_read and self._is_newer_than_play(code, path):
            self.late = self.late or path
        elif path not in files:
            files[path] = found
            self._follow_names(code, self.home / path)

    def _is_newer_than_play(self, code: str, path: str) -> bool:
        file, until = self.home / path, self.played_until.get(code, math.inf)
        return path not in self.rewritten and file.is_file() and file.stat().st_mtime > until

    def _add_named(self, code: str, file: Path) -> None:
        path = os.path.abspath(file)  # noqa: PTH100 (links stay as they are)
        if os.path.isfile(path) and users_file(path, self.home):  # noqa: PTH113 (any word will do)
            is_script = file.suffix in SCRIPTS  # which no program writes
            self._add(code, os.path.relpath(path, self.home), digest(file), is_script)

    def _follow_names(self, code: str, script: Path) -> None:
        if script.suffix not in SCRIPTS or not script.is_file():
            return
        for name in set(_QUOTED.findall(script.read_text(errors="replace"))):
            if script.suffix != ".py" or Path(name).suffix in NATIVE:
                for folder, ending in itertools.product(
                    {script.parent, self.home}, ("", script.suffix)
                ):
                    self._add_named(code, folder / f"{name}{ending}")

    def _is_output(self, path: str) -> None:
        for own in (path, str(Path(path).parent)):  # the folder's list of names changes too
            self.outputs.add(own)
            self.named_outputs |= {own} & self.unsure
            for record in self.records.values():
                record.files.pop(own, None)


def libraries(code: Iterable[UsersCode]) -> str:
    """A digest of what is installed, which changes with any upgrade or reinstallation."""
    files = [path for folder in sys.path for path in Path(folder).glob("*.dist-info/RECORD")]
    files += filter(None, (source_of(own.module, own.folder) for own in code if own.module))
    installed = [path for path in files if not users_file(str(path), Path.cwd())]
    return fingerprint(sorted((path.parent.name, path.stat().st_mtime) for path in installed))


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield from (word := os.fspath(value), word.partition("=")[2])
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _words(inner)
