"""Reads a finished run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ...protocol.errors import BadInput
from .folder import read_record
from .summary import summarise
from .tables import ROWS_AT_ONCE


@dataclass
class Results:
    """A run's tables as polars data frames, each read on first use."""

    folder: Path
    record: dict[str, Any]  # run.json

    @cached_property
    def episodes(self) -> pl.DataFrame:
        return self.scan("episodes").collect()

    @cached_property
    def ledger(self) -> pl.DataFrame:
        return self.scan("ledger").collect()

    @cached_property
    def evaluations(self) -> pl.DataFrame | None:
        return self.scan("evaluations").collect() if self.evaluated else None

    @cached_property
    def summary(self) -> pl.DataFrame:
        evaluations = self.parts("evaluations") if self.evaluated else None
        return summarise(self.parts("episodes"), evaluations, self.record)

    @property
    def evaluated(self) -> bool:
        return bool(self.record["experiment"]["evaluate_every"])

    def scan(self, table: str) -> pl.LazyFrame:
        """A table as a lazy frame, for runs too large to hold."""
        return self._file(table).filter(self._is_finished)

    def parts(self, table: str) -> Iterator[pl.DataFrame]:
        """The episodes or evaluations in order, as frames of whole sessions that fit in memory."""
        keys, file = self.record["experiment"], self._file(table)
        rows = keys["episodes"]  # of one session
        if table == "evaluations":
            rows = rows // keys["evaluate_every"] * keys["evaluation_episodes"]
        size = math.ceil(ROWS_AT_ONCE / rows) * rows
        for start in range(0, file.select(pl.len()).collect().item(), size):
            yield file.slice(start, size).collect().filter(self._is_finished).rechunk()

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @property
    def _is_finished(self) -> pl.Expr:
        """An extension replaces the tables one by one, before the record says so."""
        return pl.col("session") < int(self.record["experiment"]["sessions"])

    def _file(self, table: str) -> pl.LazyFrame:
        path = self.folder / f"{table}.parquet"
        file = pl.scan_parquet(path, glob=False)
        try:
            file.collect_schema()
        except (OSError, pl.exceptions.PolarsError):
            raise BadInput(
                f"{path} is missing or damaged: running again with the same --out rebuilds it"
            ) from None
        return file


def load(folder: str | PathLike[str]) -> Results:
    """A finished run. While one is being extended, its results as they last stood."""
    path = Path(folder).resolve()
    record = read_record(path)
    if not record.get("finished_sessions"):
        raise BadInput(f"the run in {folder} is not finished: run it again with the same --out")
    record["experiment"]["sessions"] = record["finished_sessions"]
    return Results(path, record)
