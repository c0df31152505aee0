"""Pieces: each batch's finished sessions in one file, from which a run resumes."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...protocol.compiled import Array
from ..batching import Slot
from ..engines.classroom import Outcome
from .writing import replacing

TABLES = ("episodes", "evaluations", "ledger")


def save_piece(folder: Path, lanes: list[Slot], outcome: Outcome) -> None:
    """Each slot's tag is the number of its condition."""
    if not len(outcome.episodes):
        return
    with replacing(folder / "pieces" / f"{uuid.uuid4().hex}.npz") as draft, draft.open("wb") as f:
        np.savez(
            f,
            lanes=np.array([(lane.tag, lane.session) for lane in lanes], np.int32),
            finished=np.unique(outcome.episodes["lane"]),
            messages=json.dumps(outcome.done.messages if outcome.done else {}),
            **{table: getattr(outcome, table) for table in TABLES},
        )


def finished_sessions(folder: Path, conditions: int, sessions: int) -> Array:
    """[condition, session]: whether a piece holds it."""
    finished = np.zeros((conditions, sessions), bool)
    for piece in _pieces(folder):
        finished[*piece["lanes"][piece["finished"]].T] = True
    return finished


def read_table(folder: Path, table: str) -> Iterator[dict[str, Array]]:
    """Each piece's rows as columns, with `condition` and `session` in place of the lane."""
    for piece in _pieces(folder):
        records = piece[table]
        condition, session = piece["lanes"][records["lane"]].T
        rest = {name: records[name] for name in records.dtype.names or () if name != "lane"}
        yield {"condition": condition, "session": session, **rest}


def message_counts(folder: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for piece in _pieces(folder):
        counts.update(json.loads(str(piece["messages"])))
    return dict(counts)


def _pieces(folder: Path) -> Iterator[np.lib.npyio.NpzFile]:
    for path in sorted(folder.glob("pieces/*.npz")):
        with np.load(path, allow_pickle=False) as piece:
            yield piece
