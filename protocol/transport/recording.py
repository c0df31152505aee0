"""A record of every message that an environment sent or received, byte for byte."""

import os
import struct
import time
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..errors import BadInput, Fault
from .connection import Connection

RECORD_FORMAT = 1
HEADER = b"tutelage record %d\n" % RECORD_FORMAT
SUFFIX = ".record"
LENGTH = struct.Struct("<I")


class Entry(msgspec.Struct, frozen=True, array_like=True):
    seconds: float  # since the first message
    sender: str
    receiver: str
    data: bytes


class Recorder:
    """Writes each message at once, so that the record holds the last one before a crash."""

    def __init__(self, folder: Path, connections: list[Connection]) -> None:
        self.folder, self.connections = folder, connections
        self.file: BinaryIO | None = None
        for connection in connections:
            connection.on_message = partial(self._write, connection.peer)

    def _write(self, peer: str, sent: bool, data: bytes) -> None:
        try:
            if self.file is None:
                name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}{SUFFIX}"
                self.file, self.start = (self.folder / name).open("xb"), time.monotonic()
                self.file.write(HEADER)
            sender, receiver = ("environment", peer) if sent else (peer, "environment")
            entry = Entry(time.monotonic() - self.start, sender, receiver, data)
            packed = msgspec.msgpack.encode(entry)
            self.file.writelines((LENGTH.pack(len(packed)), packed))
            self.file.flush()
        except OSError as error:
            for connection in self.connections:
                connection.on_message = None
            raise Fault(f"cannot write a record in {self.folder}: {error.strerror}") from None


def make_record_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot use {folder} for records: {error.strerror}") from None
