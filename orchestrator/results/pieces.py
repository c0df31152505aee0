"""Pieces: each batch's finished sessions in one file, from which a run resumes.

A piece is an .npz of the referee's records. The worker that played the batch compresses it, so
that the orchestrator has only to write it down.
"""

import io
import json
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...protocol.batch import Arrays
from ...protocol.compiled import Array
from ...protocol.errors import Fault
from ..course import Slot
from ..engines.classroom import Outcome
from .writing import replacing

FORMAT = 1
TABLES = ("episodes", "evaluations", "ledger")
WRITERS = 4  # on a large cluster, pieces come faster than a disk confirms them one by one

# What zipfile raises, depending on which byte is wrong.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Piece(NamedTuple):
    name: str  # after its first session, which no other piece holds
    content: bytes


class Stock(NamedTuple):
    finished: Array  # [condition, session]: whether a sound piece holds it
    damaged: list[Path]


def make_piece(lanes: list[Slot], outcome: Outcome) -> Piece | None:
    """Each slot's tag is that of its condition in run.json."""
    if not len(outcome.episodes):
        return None
    finished = np.unique(outcome.episodes["lane"])
    about = {"format": FORMAT, "messages": outcome.done.messages if outcome.done else {}}
    arrays = {
        "about": np.array(json.dumps(about)),
        "lanes": np.array([(lane.tag, lane.session) for lane in lanes], np.int32),
        "finished": finished,
        **{table: getattr(outcome, table) for table in TABLES},
    }
    content = io.BytesIO()
    # numpy's own savez_compressed takes several times as long, for a few percent.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    first = lanes[finished[0]]
    return Piece(f"{first.tag}-{first.session}.npz", content.getvalue())


@contextmanager
def saving(folder: Path) -> Iterator[Callable[[Piece | None], None]]:
    """Yields a function that saves a piece. All that it was given are on disk on leaving."""
    writes: deque[Future[None]] = deque()

    def write(piece: Piece) -> None:
        with replacing(folder / "pieces" / piece.name) as draft:
            draft.write_bytes(piece.content)

    def save(piece: Piece | None) -> None:
        if piece is not None:
            writes.append(writers.submit(write, piece))
        while writes and (len(writes) > WRITERS or writes[0].done()):
            writes.popleft().result()

    with ThreadPoolExecutor(WRITERS) as writers:
        yield save
    for last in writes:
        last.result()


def take_stock(folder: Path, tags: Sequence[int], sessions: int) -> Stock:
    """Which sessions are stored. Every piece is read whole, against its checksums."""
    stock = Stock(np.zeros((len(tags), sessions), bool), [])
    for path in _paths(folder):
        piece = _read(path, "lanes", "finished", *TABLES)
        if piece is None:
            stock.damaged.append(path)
            continue
        _, condition, session = _places(piece, tags, sessions)
        stock.finished[condition, session] = True
    return stock


def read_table(
    folder: Path, table: str, tags: Sequence[int], sessions: int
) -> Iterator[tuple[Array, ...]]:
    """For each piece: its records; and each session's condition, number, first row and rows."""
    for piece in _sound_pieces(folder, "lanes", "finished", table):
        lane, condition, session = _places(piece, tags, sessions)
        records = piece[table]
        first, end = np.searchsorted(records["lane"], [lane, lane + 1])
        yield records, condition, session, first, end - first


def message_counts(folder: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for piece in _sound_pieces(folder):
        counts.update(json.loads(str(piece["about"]))["messages"])
    return dict(counts)


def _places(piece: Arrays, tags: Sequence[int], sessions: int) -> tuple[Array, Array, Array]:
    """Lane, condition and session. An extension that was given up leaves others, unwanted."""
    lanes = piece["finished"]
    tag, session = piece["lanes"][lanes].T
    numbers = np.full(max(*tags, tag.max()) + 1, -1)
    numbers[tags] = range(len(tags))
    wanted = (numbers[tag] >= 0) & (session < sessions)
    return lanes[wanted], numbers[tag[wanted]], session[wanted]


def _paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("pieces/*.npz"))


def _sound_pieces(folder: Path, *names: str) -> Iterator[Arrays]:
    for path in _paths(folder):
        if (piece := _read(path, *names)) is None:
            raise Fault(f"{path} is damaged: the same command plays its sessions again")
        yield piece


def _read(path: Path, *names: str) -> Arrays | None:
    """These arrays, or None from a damaged piece. A file that cannot be read is not damaged."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            piece = {
                name: np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
                for name in ("about", *names)
            }
        return piece if json.loads(str(piece["about"]))["format"] == FORMAT else None
    except _DAMAGE:
        return None
