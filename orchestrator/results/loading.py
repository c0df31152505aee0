"""Reads a finished run."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ...protocol.errors import BadInput
from .folder import read_record
from .summary import summarise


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
        evaluations = self.scan("evaluations") if self.evaluated else None
        return summarise(self.scan("episodes"), evaluations, self.record)

    @property
    def evaluated(self) -> bool:
        return bool(self.record["experiment"]["evaluate_every"])

    def scan(self, table: str) -> pl.LazyFrame:
        """A table as a lazy frame, for runs too large to hold."""
        return pl.scan_parquet(self.folder / f"{table}.parquet", glob=False)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"


def load(folder: str | PathLike[str]) -> Results:
    path = Path(folder).resolve()
    record = read_record(path)
    if record["status"] != "finished":
        raise BadInput(f"the run in {folder} is not finished: run it again with the same --out")
    return Results(path, record)
