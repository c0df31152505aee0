"""Joins a run's shards into the tables that users read.

A shard holds sessions from all over a table, and the table may not fit in memory. So the shards
are copied end to end into a scratch file, and each session is then read back in its turn. The
tables come out byte for byte the same however the run was cut into shards.
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from ...protocol.errors import Fault
from ...protocol.rows import NO_ACTION, UNKNOWN
from ...protocol.support.arrays import Array
from ...protocol.world import World
from .atomic import replacing
from .journal import Journal
from .manifest import KEY, ConditionRecord
from .shards import TABLES, read_logged, read_table

ROWS_AT_ONCE = 250_000

_EPISODE = (
    *(pl.col(name).cast(pl.Int64) for name in ("session", "episode", "steps")),
    pl.col("reward"),
    pl.col("terminated").cast(pl.Boolean),
    pl.when(pl.col("success_known")).then(pl.col("success") == 1),
)
_COLUMNS = {
    "episodes": (
        *_EPISODE,
        pl.col("advice", "watched", "look_aheads").cast(pl.Int64),
        pl.when(pl.col("expert_calls") != UNKNOWN).then(pl.col("expert_calls").cast(pl.Int64)),
        pl.when(pl.col("diverged") != UNKNOWN).then(pl.col("diverged").cast(pl.Boolean)),
        pl.col("total_steps"),
        pl.col("unfinished").cast(pl.Boolean),
    ),
    "evaluations": (*_EPISODE, pl.col("total_steps")),
    "ledger": (
        *(pl.col(name).cast(pl.Int64) for name in ("session", "episode", "step")),
        pl.col("state").cast(pl.List(pl.Float64)),
        pl.col("giver"),
        *(pl.col(name).cast(pl.Int64) for name in ("announced", "advised", "remaining")),
        pl.when(pl.col("worse") != NO_ACTION).then(pl.col("worse").cast(pl.Int64)),
    ),
}
TRAINING = pl.when(pl.col("trainings") > 1).then(
    (pl.col("session") // pl.col("class_size") % pl.col("trainings")).alias("training")
)
"""Which of a teacher's trainings taught a session; null where there is only one."""


def write_tables(
    folder: Path, sessions: int, conditions: list[ConditionRecord], evaluated: bool, world: World
) -> None:
    places = {condition.tag: number for number, condition in enumerate(conditions)}
    journal = Journal(folder)
    for table in TABLES:
        if table == "evaluations" and not evaluated:
            continue
        with (
            replacing(folder / f"{table}.parquet") as draft,
            tempfile.TemporaryFile(dir=folder) as scratch,
        ):
            index = _Index(scratch, len(conditions), sessions)
            for shard in read_table(folder, table, [c.tag for c in conditions], sessions):
                index.add(*shard)
            for number, condition in enumerate(conditions):
                index.repeat(places[condition.sessions_tag], number)
            if index.missing:
                raise Fault(
                    f"stored sessions have gone from {folder}: the same command plays them again"
                )
            parts = (_label(rows, table, conditions) for rows in index.in_order(world))
            _sink((_as_taught(rows, table, conditions, journal) for rows in parts), draft)


def write_measures(folder: Path, sessions: int, conditions: list[ConditionRecord]) -> None:
    """The table of what programs have logged, if any has. It needs the table of episodes."""
    logged = {(tag, n, own.role, own.name): own.rows for tag, n, own in read_logged(folder)}
    if not logged:
        return
    names = pl.DataFrame(sorted(logged), ["tag", "session", "role", "name"], orient="row")
    parts = [logged[key] for key in names.rows()]
    rows = pl.DataFrame(np.concatenate(parts), ["episode", "step", "value"], orient="row")
    rows = rows.hstack(names[np.arange(len(parts)).repeat(list(map(len, parts)))])
    starts = pl.scan_parquet(folder / "episodes.parquet", glob=False).select(
        *KEY, "session", "episode", start=pl.col("total_steps") - pl.col("steps")
    )
    table = (
        pl.LazyFrame([condition.key | {"tag": condition.sessions_tag} for condition in conditions])
        .join(rows.lazy(), on="tag", maintain_order="left_right")
        .with_columns(pl.col("episode", "step").cast(pl.Int64))
        .filter(pl.col("session") < sessions)
        .join(starts, on=[*KEY, "session", "episode"], how="left", maintain_order="left")
        .with_columns(total_steps=pl.col("start") + pl.col("step"))
        .select(*KEY, "session", "episode", "step", "total_steps", "role", "name", "value")
    )
    with replacing(folder / "measures.parquet") as draft:
        _sink(iter([table.collect()]), draft)


class _Index:
    """Where each session's rows lie in the scratch file. A session added twice counts once."""

    def __init__(self, scratch: IO[bytes], conditions: int, sessions: int) -> None:
        self.scratch, self.sessions, self.success_known = scratch, sessions, False
        self.offsets = np.full(conditions * sessions, -1)
        self.counts = np.zeros(conditions * sessions, int)

    def add(
        self, records: Array, condition: Array, session: Array, first: Array, count: Array
    ) -> None:
        self.row = records.dtype
        if "success" in (self.row.names or ()):  # some tasks say so only of episodes that succeed
            self.success_known |= bool((records["success"] != UNKNOWN).any())
        place = condition.astype(int) * self.sessions + session
        self.offsets[place] = self.scratch.tell() + first * self.row.itemsize
        self.counts[place] = count
        self.scratch.write(records.tobytes())

    def repeat(self, source: int, target: int) -> None:
        """Let one condition have the sessions of another."""
        for array in (self.offsets, self.counts):
            by_condition = array.reshape(-1, self.sessions)
            by_condition[target] = by_condition[source]

    @property
    def missing(self) -> bool:
        return bool((self.offsets < 0).any())

    def in_order(self, world: World) -> Iterator[pl.DataFrame]:
        """Whole sessions, by condition and number, about `ROWS_AT_ONCE` rows at a time."""
        parts = (self.counts.cumsum() - self.counts) // ROWS_AT_ONCE
        cuts = [0, *np.flatnonzero(np.diff(parts)) + 1, len(parts)]
        for start, end in itertools.pairwise(cuts):
            counts, content = self.counts[start:end], bytearray()
            for offset, count in zip(
                self.offsets[start:end].tolist(), counts.tolist(), strict=True
            ):
                self.scratch.seek(offset)
                content += self.scratch.read(count * self.row.itemsize)
            records = np.frombuffer(content, self.row)
            condition, session = np.divmod(np.arange(start, end).repeat(counts), self.sessions)
            columns = {
                name: records[name].copy() for name in self.row.names or () if name != "mask"
            }
            if "state" in columns:
                columns["state"] = world.flat(columns["state"]).astype(float, copy=False)
            rows = pl.DataFrame({"condition": condition, "session": session, **columns})
            rows = rows if "state" in columns else rows.with_columns(state=None)
            yield rows.with_columns(success_known=self.success_known)


def _label(rows: pl.DataFrame, table: str, conditions: list[ConditionRecord]) -> pl.DataFrame:
    """The records with their conditions' names and settings, in the columns that users see."""
    swept = list(dict.fromkeys(name for condition in conditions for name in condition.swept))
    labels = pl.DataFrame(
        {key: [getattr(c, key) for c in conditions] for key in (*KEY, "class_size", "trainings")}
        | {
            name: pl.Series([c.swept.get(name) for c in conditions], dtype=pl.Float64)
            for name in swept
        }
    )
    rows = rows.hstack(labels[rows["condition"]])
    if table == "ledger":
        givers = pl.Series([giver for c in conditions for giver in c.givers])
        firsts = pl.Series(np.cumsum([0, *(len(c.givers) for c in conditions)]))
        rows = rows.with_columns(giver=givers[firsts[rows["condition"]] + rows["giver"]])
    training = [TRAINING] if any(c.trainings > 1 for c in conditions) else []
    return rows.select(*KEY, *_COLUMNS[table], *training, *swept)


def _as_taught(
    rows: pl.DataFrame, table: str, conditions: list[ConditionRecord], journal: Journal
) -> pl.DataFrame:
    """With the `participant` who taught each session, and in the ledger each `reaction_time`."""
    for person in (own for own in conditions if own.kind == "person"):
        names = {"session": pl.Int64, "participant": pl.String}
        known = [
            pl.DataFrame(
                [(n, own.participant) for n, own in journal.starts.items()], names, orient="row"
            )
        ]
        if table == "ledger":
            times = dict.fromkeys(["session", "episode", "step"], pl.Int64) | {
                "reaction_time": pl.Float64
            }
            pieces = [(p.session, p.episode, p.step, p.reaction_time) for p in journal.pieces]
            known.append(pl.DataFrame(pieces, times, orient="row"))
        for own in known:
            on = ["teacher", *own.columns[:-1]]
            own = own.with_columns(teacher=pl.lit(person.teacher))
            rows = rows.join(own, on=on, how="left", maintain_order="left")
    return rows


def _sink(parts: Iterator[pl.DataFrame], path: Path) -> None:
    first = next(parts)
    table = register_io_source(lambda *_: itertools.chain([first], parts), schema=first.schema)
    try:
        table.sink_parquet(path)
    except pl.exceptions.ComputeError as error:
        with path.open("ab") as file:  # polars hides why a write failed, so one more has to say
            file.write(bytes(2**16))
        raise OSError(str(error)) from None
