"""Shards: each batch's finished sessions in one file under pieces/, from which a run resumes.

A shard is an .npz of the referee's records. The worker that played the batch compresses it, so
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
from typing import Any, NamedTuple

import numpy as np

from ...protocol import rows
from ...protocol.errors import Fault
from ...protocol.support.arrays import Array, Arrays
from ..execution.outcome import Outcome
from .atomic import replacing

FORMAT = 3
TABLES = ("episodes", "evaluations", "ledger")
WRITERS = 4  # on a large cluster, shards come faster than a disk confirms them one by one

# What zipfile raises, depending on which byte is wrong.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Shard(NamedTuple):
    name: str  # after its first session, which no other shard holds
    content: bytes
    tags: list[int]  # of the conditions in it


class Inventory(NamedTuple):
    finished: Array  # [condition, session]: whether a sound shard holds it
    damaged: list[Path]


class Logged(NamedTuple):
    """One measure of one session, as a program has handed it back."""

    lane: int
    role: str
    name: str
    rows: Array  # of an episode, a step and a value


def make_shard(outcome: Outcome, logged: Sequence[Logged] = ()) -> Shard | None:
    """Each lane's tag is that of its condition in run.json."""
    if not len(outcome.episodes):
        return None
    finished = np.unique(outcome.episodes["lane"])
    about: dict[str, Any] = {
        "format": FORMAT,
        "messages": outcome.done.messages if outcome.done else {},
    }
    if logged:
        about["logged"] = [(*own[:3], len(own.rows)) for own in logged]
    arrays = {
        "about": np.array(json.dumps(about)),
        "lanes": outcome.lanes,
        "finished": finished,
        **{table: getattr(outcome, table) for table in TABLES},
    }
    if logged:
        arrays["logged"] = np.concatenate([own.rows for own in logged], dtype=float)
    content = io.BytesIO()
    # numpy's own savez_compressed takes several times as long, for a few percent.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    tag, session = outcome.lanes[finished[0]]
    return Shard(
        f"{tag}-{session}.npz", content.getvalue(), np.unique(outcome.lanes[finished, 0]).tolist()
    )


@contextmanager
def saving(folder: Path) -> Iterator[Callable[[Shard], None]]:
    """Yields a function that saves a shard. All that it was given are on disk on leaving."""
    writes: deque[Future[None]] = deque()

    def write(shard: Shard) -> None:
        with replacing(folder / "pieces" / shard.name) as draft:
            draft.write_bytes(shard.content)

    def save(shard: Shard) -> None:
        writes.append(writers.submit(write, shard))
        while writes and (len(writes) > WRITERS or writes[0].done()):
            writes.popleft().result()

    with ThreadPoolExecutor(WRITERS) as writers:
        yield save
    for last in writes:
        last.result()


def scan(folder: Path, tags: Sequence[int], sessions: int) -> Inventory:
    """Which sessions are stored. Every shard is read whole, against its checksums."""
    inventory = Inventory(np.zeros((len(tags), sessions), bool), [])
    for path in _paths(folder):
        shard = _read(path, "lanes", "finished", *TABLES)
        if shard is None:
            inventory.damaged.append(path)
            continue
        _, condition, session = _places(shard, tags, sessions)
        inventory.finished[condition, session] = True
    return inventory


def read_table(
    folder: Path, table: str, tags: Sequence[int], sessions: int
) -> Iterator[tuple[Array, ...]]:
    """For each shard: its records; and each session's condition, number, first row and rows."""
    for shard in _sound_shards(_paths(folder), "lanes", "finished", table):
        lane, condition, session = _places(shard, tags, sessions)
        records = shard[table]
        first, end = np.searchsorted(records["lane"], [lane, lane + 1])
        yield records, condition, session, first, end - first


def read_logged(folder: Path) -> Iterator[tuple[int, int, Logged]]:
    """Each with its tag and its session."""
    for path in _paths(folder):
        (about,) = _sound_shards([path])
        if entries := json.loads(str(about["about"])).get("logged"):
            (shard,) = _sound_shards([path], "lanes", "logged")
            parts = np.split(shard["logged"], np.cumsum([count for *_, count in entries])[:-1])
            for (lane, role, name, _), part in zip(entries, parts, strict=True):
                tag, session = shard["lanes"][lane].tolist()
                yield tag, session, Logged(lane, role, name, part)


def count_messages(folder: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for shard in _sound_shards(_paths(folder)):
        counts.update(json.loads(str(shard["about"]))["messages"])
    return dict(counts)


def _places(shard: Arrays, tags: Sequence[int], sessions: int) -> tuple[Array, Array, Array]:
    """Lane, condition and session. An extension that was given up leaves others, unwanted."""
    lanes = shard["finished"]
    tag, session = shard["lanes"][lanes].T
    numbers = np.full(max(*tags, tag.max()) + 1, -1)
    numbers[tags] = range(len(tags))
    wanted = (numbers[tag] >= 0) & (session < sessions)
    return lanes[wanted], numbers[tag[wanted]], session[wanted]


def _paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("pieces/*.npz"))


def _sound_shards(paths: list[Path], *names: str) -> Iterator[Arrays]:
    for path in paths:
        if (shard := _read(path, *names)) is None:
            raise Fault(f"{path} is damaged: the same command plays its sessions again")
        yield shard


def _read(path: Path, *names: str) -> Arrays | None:
    """These arrays, or None from a damaged shard. A file that cannot be read is not damaged."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            shard = {name: _array(archive, name) for name in ("about", *names)}
            found = json.loads(str(shard["about"]))["format"]
            if found in (1, 2):
                return _from_earlier_format(shard, _array(archive, "episodes"))
        return shard if found == FORMAT else None
    except _DAMAGE:
        return None


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    array: Array = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
    return array


def _from_earlier_format(shard: Arrays, episodes: Array) -> Arrays:
    """Formats 1 and 2 had no sessions in steps, and 1 lacked `expert_calls` and `diverged`."""
    earlier = np.concatenate([[0], episodes["steps"].cumsum(dtype=np.int64)])
    for table in shard.keys() & {"episodes", "evaluations"}:
        old, new = shard[table], np.zeros(len(shard[table]), rows.EPISODE)
        new["expert_calls"] = new["diverged"] = rows.UNKNOWN
        for name in old.dtype.names or ():
            new[name] = old[name]
        first = episodes["lane"].searchsorted(old["lane"])
        new["total_steps"] = earlier[first + old["episode"] + 1] - earlier[first]
        shard[table] = new
    return shard
