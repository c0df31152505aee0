"""What a person has taught, written as it happens. A session's shard comes only at its end."""

import os
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ...protocol.errors import BadInput, Fault
from ...protocol.support.arrays import Arrays

JOURNAL = "teaching.jsonl"
END = (2**31 - 1, 0)  # the place after every step


class Entry(msgspec.Struct, frozen=True, tag_field="type", tag=str.lower):
    session: int


class Start(Entry, frozen=True):
    participant: str
    condition: str  # its fingerprint
    format: Literal[1] = 1


class Piece(Entry, frozen=True):
    episode: int
    step: int
    announced: int
    advised: int
    reaction_time: float  # seconds


class Mark(Entry, frozen=True):
    """The person has seen all that comes before this step."""

    episode: int
    step: int


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        # A crash may have cut the last line short.
        whole = self.path.read_bytes().rpartition(b"\n")[0] if self.path.exists() else b""
        self.size = len(whole) + bool(whole)
        try:
            self.entries = msgspec.json.Decoder(Start | Piece | Mark).decode_lines(whole)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{self.path} is damaged, or from a later release: {error}") from None

    def add(self, entry: Entry) -> None:
        """Advice is on the disk before the student hears it."""
        line = msgspec.json.encode(entry) + b"\n"
        try:
            with self.path.open("a+b") as file:
                file.seek(self.size)
                if b"\n" in file.read():
                    raise Fault(f"another `tutelage teach` has added to {self.path}: start again")
                file.truncate(self.size)
                file.write(line)
                file.flush()
                if not isinstance(entry, Mark):
                    os.fsync(file.fileno())
        except OSError as error:
            raise Fault(f"cannot write {self.path}: {error.strerror}") from None
        self.size += len(line)
        self.entries.append(entry)

    @property
    def starts(self) -> dict[int, Start]:
        return {own.session: own for own in self.entries if isinstance(own, Start)}

    @property
    def pieces(self) -> list[Piece]:
        return [own for own in self.entries if isinstance(own, Piece)]

    def is_taught(self, session: int) -> bool:
        return Mark(session, *END) in self.entries

    def arrays(self) -> Arrays:
        """The teacher's file."""
        pieces = [(p.session, p.episode, p.step, p.announced, p.advised) for p in self.pieces]
        marks = [(m.session, m.episode, m.step) for m in self.entries if isinstance(m, Mark)]
        marks += [(p.session, p.episode, p.step + 1) for p in self.pieces]
        return {
            "pieces": np.array(pieces, np.int64).reshape(-1, 5),
            "marks": np.array(marks, np.int64).reshape(-1, 3),
        }
