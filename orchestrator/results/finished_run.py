"""Reads a finished run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ...protocol.errors import BadInput
from ...protocol.support.settings import suggestion
from ..storage.manifest import KEY, ConditionRecord, Manifest, session_folder
from ..storage.tables import ROWS_AT_ONCE
from .curves import MAX_POINTS, curves_in_steps, learning_curves, spaced
from .statistics import shared_unit
from .summary import differences, measures_in, sessions_of, summarise

CURVES = ("steps", "reward", "success")


@dataclass
class FinishedRun:
    """A run's tables as polars data frames, each read on first use."""

    folder: Path
    manifest: Manifest

    @cached_property
    def record(self) -> dict[str, Any]:
        """run.json as a dictionary."""
        record: dict[str, Any] = msgspec.to_builtins(self.manifest)
        return record

    @cached_property
    def episodes(self) -> pl.DataFrame:
        return self._whole("episodes")

    @cached_property
    def ledger(self) -> pl.DataFrame:
        return self._whole("ledger")

    @cached_property
    def evaluations(self) -> pl.DataFrame | None:
        return self._whole("evaluations") if self.evaluated else None

    @cached_property
    def measures(self) -> pl.DataFrame | None:
        """What programs have logged with `session.log`."""
        return self._whole("measures") if (self.folder / "measures.parquet").exists() else None

    @cached_property
    def summary(self) -> pl.DataFrame:
        return summarise(self.sessions, self.manifest.conditions)

    @cached_property
    def sessions(self) -> pl.DataFrame:
        """One row for each session, with the measures that the summary averages."""
        evaluations = self.parts("evaluations") if self.evaluated else None
        return sessions_of(self.parts("episodes"), evaluations, self.manifest)

    @property
    def own_episodes(self) -> pl.DataFrame:
        """The episodes that no teacher led from start to end. `own_episode` numbers them."""
        own = self.episodes.filter(pl.col("advice") < pl.col("steps"))
        return own.with_columns(own_episode=pl.int_range(pl.len()).over(*KEY, "session"))

    def against(self, teacher: str) -> pl.DataFrame:
        """Every other teacher less this one: with the same student, budget and seeds.

        A teacher that has one budget only, or is `none`, is compared with every budget.
        """
        conditions = self.manifest.conditions
        names = dict.fromkeys(condition.teacher for condition in conditions)
        if teacher not in names:
            raise BadInput(f"no teacher is called {teacher!r}{suggestion(teacher, names)}")
        rows = []
        for own in (condition for condition in conditions if condition.teacher != teacher):
            rivals = [c for c in conditions if (c.student, c.teacher) == (own.student, teacher)]
            if len(rivals) > 1 and rivals[0].kind != "none":  # or there is nothing to choose
                rivals = [rival for rival in rivals if rival.budget == own.budget]
            for rival in rivals[:1]:
                pair = self.sessions_in(own), self.sessions_in(rival)
                gaps = differences(*pair, shared_unit(own, rival), measures_in(self.sessions))
                rows.append(own.key | gaps.row(0, named=True))
        if not rows:
            raise BadInput(f"no other teacher has the student and the budget of {teacher!r}")
        return pl.DataFrame(rows)

    def conditions_with(self, only: Mapping[str, object]) -> list[ConditionRecord]:
        """For some of task, student, teacher and budget, `only` has a value or a list of them."""
        return [condition for _, condition in choose([self], only)]

    def folder_of(self, session: int = 0, role: str = "student", **only: object) -> Path:
        """Where that agent's files are. Choose one condition, as in `teacher="early"`."""
        chosen = {own.sessions_tag: own for own in self.conditions_with(only)}
        if len(chosen) > 1:
            raise BadInput(f"{len(chosen)} conditions fit: name the student, teacher or budget")
        played = next(own for own in self.manifest.conditions if own.tag in chosen)
        if not (
            path := session_folder(self.folder, played.tag, played.label, session, role)
        ).exists():
            raise BadInput(f"the {role} of session {session} of {played.label} left no files")
        return path

    def sessions_in(self, condition: ConditionRecord) -> pl.LazyFrame:
        """The `sessions` of one of the record's conditions."""
        return self.sessions.lazy().filter(**condition.key)

    def curves(
        self,
        measure: str = "steps",
        unaided: bool = False,
        against: str | None = None,
        points: int = MAX_POINTS,
    ) -> pl.DataFrame:
        """The learning curves: a mean and its interval, `against` "episodes" or "steps".

        The default is the unit of the run's sessions. Steps are in the column `total_steps`.
        Fewer `points` give a smoother curve, since each is the mean since the one before.
        """
        if (against := against or self.manifest.unit) not in ("steps", self.manifest.unit):
            raise BadInput(f"this run's curves cannot be drawn against {against!r}: choose 'steps'")
        if not (isinstance(points, int) and 1 <= points <= 10_000):
            raise BadInput(f"points = {points!r}: expected a whole number from 1 to 10,000")
        if measure not in CURVES:
            raise BadInput(f"no curve shows {measure!r}{suggestion(measure, CURVES)}")
        if unaided and not self.evaluated:
            raise BadInput("this run has no evaluations: it needs `evaluate_every`")
        if measure == "success" and self.sessions["success"].is_null().all():
            raise BadInput(
                "this task does not say when an episode is a success: see `task.success`"
            )
        parts = self.parts("evaluations" if unaided else "episodes")
        if against == "episodes":
            return learning_curves(parts, measure, self.manifest, points)
        return curves_in_steps(parts, measure, self._marks(unaided, points), self.manifest)

    def logged_curves(self, role: str, name: str) -> pl.DataFrame:
        """As `curves`, for one of the `measures`."""
        assert self.measures is not None
        own = self.measures.filter(pl.col("value").is_finite(), role=role, name=name)
        if self.manifest.unit == "episodes":
            return learning_curves([own], "value", self.manifest, MAX_POINTS)
        return curves_in_steps([own], "value", self._marks(False, MAX_POINTS), self.manifest)

    def _marks(self, unaided: bool, points: int) -> list[int]:
        """The numbers of steps at which a curve has points. Every session reaches them all."""
        most, every = self.manifest.length, self.manifest.experiment["evaluate_every"]
        if self.manifest.unit == "episodes":
            lengths = self.scan("episodes").group_by(*KEY, "session").agg(pl.col("steps").sum())
            most = lengths.select(pl.col("steps").min()).collect().item()
        elif unaided:
            return spaced(most // every, every, points)
        return spaced(most, 1, points)

    @property
    def evaluated(self) -> bool:
        return bool(self.manifest.experiment["evaluate_every"])

    def scan(self, table: str) -> pl.LazyFrame:
        """A table as a lazy frame, for runs too large to hold."""
        return self._file(table).filter(self._is_finished)

    def parts(self, table: str) -> Iterator[pl.DataFrame]:
        """The episodes or evaluations in order, as frames of whole sessions that fit in memory."""
        file, start, size = self._file(table), 0, ROWS_AT_ONCE
        with self.reading(table):
            total = file.select(pl.len()).collect().item()
            while start < total:
                part = file.slice(start, size).collect()
                if start + size < total:  # its last session may go on
                    last = part.select(*KEY, "session").row(-1, named=True)
                    part = part.head(len(part) - len(part.filter(**last)))
                start, size = start + len(part), size if len(part) else 2 * size
                if len(part):
                    yield part.filter(self._is_finished).rechunk()

    @contextmanager
    def reading(self, table: str) -> Iterator[None]:
        """Damage inside a file shows only when that part of it is read."""
        try:
            yield
        except OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
            raise BadInput(
                f"{self.folder / table}.parquet is missing or damaged: running again with the same "
                "--out rebuilds it"
            ) from None

    def _whole(self, table: str) -> pl.DataFrame:
        with self.reading(table):
            return self.scan(table).collect()

    @property
    def _is_finished(self) -> pl.Expr:
        """An extension replaces the tables one by one, before the record says so."""
        finished = pl.col("session") < int(self.manifest.experiment["sessions"])
        if len(self.manifest.tags) > len(self.manifest.conditions):
            for key in KEY:
                finished &= pl.col(key).is_in(list({c.key[key] for c in self.manifest.conditions}))
        return finished

    def _file(self, table: str) -> pl.LazyFrame:
        file = pl.scan_parquet(self.folder / f"{table}.parquet", glob=False)
        with self.reading(table):
            names = file.collect_schema().names()
        if table == "episodes" and "diverged" not in names:  # format 1 did not record these two
            unknown = (
                pl.lit(None, pl.Int64).alias("expert_calls"),
                pl.lit(None, pl.Boolean).alias("diverged"),
            )
            place = names.index("look_aheads") + 1
            file = file.select(*names[:place], *unknown, *names[place:])
        if table in ("episodes", "evaluations") and "total_steps" not in file.collect_schema():
            return self._with_total_steps(table, file)
        return file

    def _with_total_steps(self, table: str, file: pl.LazyFrame) -> pl.LazyFrame:
        """For formats 1 and 2, whose sessions were all in episodes."""
        names, episode = file.collect_schema().names(), [*KEY, "session", "episode"]
        if table == "episodes":
            total = pl.col("steps").cum_sum().over(*KEY, "session")
            file = file.with_columns(total_steps=total, unfinished=False)
            last, added = "diverged", ["total_steps", "unfinished"]
        else:
            totals = self._file("episodes").select(*episode, "total_steps")
            file = file.join(totals, on=episode, how="left", maintain_order="left")
            last, added = "success", ["total_steps"]
        place = names.index(last) + 1
        return file.select(*names[:place], *added, *names[place:])


Chosen = list[tuple[FinishedRun, ConditionRecord]]


def choose(runs: Sequence[FinishedRun], only: Mapping[str, object]) -> Chosen:
    chosen = [(run, condition) for run in runs for condition in run.manifest.conditions]
    for key, values in only.items():
        if key not in KEY:
            raise BadInput(f"conditions cannot be chosen by {key!r}{suggestion(key, KEY)}")
        wanted = [*map(str, values if isinstance(values, list | tuple | set) else [values])]
        there = dict.fromkeys(str(condition.key[key]) for _, condition in chosen)
        for value in wanted or [""]:
            if value not in there:
                raise BadInput(f"no condition has the {key} {value!r}{suggestion(value, there)}")
        chosen = [(run, own) for run, own in chosen if str(own.key[key]) in wanted]
    return chosen
