"""A record of every message that an environment sent or received, byte for byte."""

import os
import struct
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from .errors import BadInput, Fault
from .link import Link
from .messages import MALFORMED, MAX_BYTES

FORMAT = 1
HEADER = b"tutelage record %d\n" % FORMAT
SUFFIX = ".record"
_LENGTH = struct.Struct("<I")


class Entry(msgspec.Struct, frozen=True, array_like=True):
    seconds: float  # since the first message
    sender: str
    receiver: str
    data: bytes


class Recorder:
    """Writes each message at once, so that the record holds the last one before a crash."""

    def __init__(self, folder: Path, links: list[Link]) -> None:
        self.folder, self.links = folder, links
        self.file: BinaryIO | None = None
        for link in links:
            link.overhear = partial(self._write, link.peer)

    def _write(self, peer: str, sent: bool, data: bytes) -> None:
        try:
            if self.file is None:
                name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}{SUFFIX}"
                self.file, self.start = (self.folder / name).open("xb"), time.monotonic()
                self.file.write(HEADER)
            sender, receiver = ("environment", peer) if sent else (peer, "environment")
            entry = Entry(time.monotonic() - self.start, sender, receiver, data)
            packed = msgspec.msgpack.encode(entry)
            self.file.writelines((_LENGTH.pack(len(packed)), packed))
            self.file.flush()
        except OSError as error:
            for link in self.links:
                link.overhear = None
            raise Fault(f"cannot write a record in {self.folder}: {error.strerror}") from None


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot use {folder} for records: {error.strerror}") from None


def find_records(path: Path) -> list[Path]:
    """The record itself, or those in a folder: one for each trio."""
    found = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
    if not (found and found[0].is_file()):
        raise BadInput(f"no record at {path}: make one with `tutelage run --record DIR`")
    return found


def read_record(path: Path) -> Iterator[Entry]:
    """Its entries. One that was cut short, because its writer was killed, ends the record."""
    with path.open("rb") as file:
        if file.read(len(HEADER)) != HEADER:
            raise BadInput(f"{path} is not a Tutelage record of format {FORMAT}")
        while len(prefix := file.read(_LENGTH.size)) == _LENGTH.size:
            damaged = BadInput(f"{path} is damaged at byte {file.tell() - _LENGTH.size:,}")
            (length,) = _LENGTH.unpack(prefix)
            if length > MAX_BYTES + 1024:
                raise damaged
            if len(packed := file.read(length)) < length:
                return
            try:
                yield msgspec.msgpack.decode(packed, type=Entry)
            except MALFORMED:
                raise damaged from None
