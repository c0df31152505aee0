"""Joins a run's pieces into the tables that users read."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...protocol.rows import NO_ACTION
from .pieces import TABLES, read_table
from .writing import replacing

KEY = ("task", "student", "teacher", "budget")

_EPISODE = (
    *(pl.col(name).cast(pl.Int64) for name in ("session", "episode", "steps")),
    pl.col("reward"),
    pl.col("terminated", "success").cast(pl.Boolean),
)
_COLUMNS = {
    "episodes": (*_EPISODE, pl.col("advice", "watched", "look_aheads").cast(pl.Int64)),
    "evaluations": _EPISODE,
    "ledger": (
        *(pl.col(name).cast(pl.Int64) for name in ("session", "episode", "step")),
        pl.col("state").arr.to_list(),
        pl.col("givers").list.get(pl.col("giver")).alias("giver"),
        *(pl.col(name).cast(pl.Int64) for name in ("announced", "advised", "remaining")),
        pl.when(pl.col("worse") != NO_ACTION).then(pl.col("worse").cast(pl.Int64)),
    ),
}


def write_tables(folder: Path, conditions: list[dict[str, Any]], evaluated: bool) -> None:
    labels = pl.DataFrame([{key: c[key] for key in (*KEY, "givers")} for c in conditions])
    swept = list(dict.fromkeys(name for condition in conditions for name in condition["swept"]))
    labels = labels.with_columns(
        pl.Series(name, [c["swept"].get(name) for c in conditions], pl.Float64) for name in swept
    )
    for table in TABLES:
        if table == "evaluations" and not evaluated:
            continue
        rows = pl.concat(
            pl.DataFrame({name: np.ascontiguousarray(values) for name, values in columns.items()})
            for columns in read_table(folder, table)
        ).sort("condition", "session", maintain_order=True)
        labelled = rows.lazy().join(
            labels.lazy().with_columns(condition=pl.int_range(pl.len(), dtype=pl.Int32)),
            on="condition",
            maintain_order="left",
        )
        with replacing(folder / f"{table}.parquet") as draft:
            labelled.select(*KEY, *_COLUMNS[table], *swept).sink_parquet(draft)
