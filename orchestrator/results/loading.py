"""Reads a finished run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ...protocol.batch import trials_in
from ...protocol.errors import BadInput
from ...protocol.settings import suggestion
from .curves import learning_curves
from .folder import read_record
from .guidance import own_episodes
from .statistics import shared_unit
from .summary import MEASURES, differences, sessions_of, summarise
from .tables import KEY, ROWS_AT_ONCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVES = ("steps", "reward", "success")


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
        return summarise(self.sessions.lazy(), evaluations, self.record)

    @cached_property
    def sessions(self) -> pl.DataFrame:
        """One row for each session, with the measures that the summary averages."""
        return sessions_of(self.parts("episodes"), self.record).collect()

    @property
    def own_episodes(self) -> pl.DataFrame:
        """The episodes that no teacher led from start to end."""
        return own_episodes(self.episodes)

    def against(self, teacher: str) -> pl.DataFrame:
        """Every other teacher less this one: with the same student, budget and seeds.

        A teacher that has one budget only, or is `none`, is compared with every budget.
        """
        conditions = self.record["conditions"]
        names = dict.fromkeys(condition["teacher"] for condition in conditions)
        if teacher not in names:
            raise BadInput(f"no teacher is called {teacher!r}{suggestion(teacher, names)}")
        rows = []
        for own in (condition for condition in conditions if condition["teacher"] != teacher):
            rivals = [
                c for c in conditions if (c["student"], c["teacher"]) == (own["student"], teacher)
            ]
            if len(rivals) > 1 and rivals[0]["kind"] != "none":  # or there is nothing to choose
                rivals = [rival for rival in rivals if rival["budget"] == own["budget"]]
            for rival in rivals[:1]:
                pair = self.sessions_in(own), self.sessions_in(rival)
                gaps = differences(*pair, shared_unit(own, rival), MEASURES)
                rows.append({key: own[key] for key in KEY} | gaps.row(0, named=True))
        if not rows:
            raise BadInput(f"no other teacher has the student and the budget of {teacher!r}")
        return pl.DataFrame(rows)

    def sessions_in(self, condition: dict[str, Any]) -> pl.LazyFrame:
        """The `sessions` of one of the record's conditions."""
        return self.sessions.lazy().filter(**{key: condition[key] for key in KEY})

    def curves(self, measure: str = "steps", unaided: bool = False) -> pl.DataFrame:
        """The learning curves: after each number of `episodes`, a mean with its interval."""
        if measure not in CURVES:
            raise BadInput(f"no curve shows {measure!r}{suggestion(measure, CURVES)}")
        if unaided and not self.evaluated:
            raise BadInput("this run has no evaluations: it needs `evaluate_every`")
        parts = self.parts("evaluations" if unaided else "episodes")
        return learning_curves(parts, measure, self.record)

    def figures(
        self, width: float = 6.5, measure: str | None = None, **only: object
    ) -> dict[str, "Figure"]:
        """The report's figures, so many inches wide. Choose conditions as in `budget=[25, 50]`."""
        from ..report.pictures import pictures_of

        return {made.name: made.figure for made in pictures_of([self], width, measure, only)}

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
            rows = trials_in(rows, keys["evaluate_every"], keys["evaluation_episodes"])
        size = math.ceil(ROWS_AT_ONCE / rows) * rows
        for start in range(0, file.select(pl.len()).collect().item(), size):
            yield file.slice(start, size).collect().filter(self._is_finished).rechunk()

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from ..report.page import as_html, table_of

        return as_html(table_of(self, self.folder.name))

    @property
    def _is_finished(self) -> pl.Expr:
        """An extension replaces the tables one by one, before the record says so."""
        finished = pl.col("session") < int(self.record["experiment"]["sessions"])
        if len(self.record.get("tags", ())) > len(self.record["conditions"]):
            for key in KEY:
                finished &= pl.col(key).is_in(list({c[key] for c in self.record["conditions"]}))
        return finished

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
    path = Path(folder).expanduser().resolve()
    record = read_record(path)
    if not record.get("finished_sessions"):
        raise BadInput(f"the run in {folder} is not finished: run it again with the same --out")
    record["experiment"]["sessions"] = record["finished_sessions"]
    return Results(path, record)
