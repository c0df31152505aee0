"""Opens a finished run for users: its results, with the report's figures as methods."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from msgspec.structs import replace

from ..protocol.errors import BadInput
from .results import comparison
from .results.finished_run import FinishedRun
from .storage.manifest import read_manifest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(FinishedRun):
    """A run's tables as polars data frames, each read on first use, and its figures."""

    def figures(
        self,
        width: float = 6.5,
        measure: str | None = None,
        against: str | None = None,
        points: int | None = None,
        **only: object,
    ) -> dict[str, "Figure"]:
        """The report's figures, so many inches wide. Choose conditions as in `budget=[25, 50]`."""
        from .report.figures import Drawing, pictures_of

        pictures = pictures_of([self], Drawing(width, measure, against, points), only)
        return {made.name: made.figure for made in pictures}

    def statistics(
        self, threshold: float | None = None, baseline: comparison.Baseline = None
    ) -> pl.DataFrame:
        """For each condition: area, final, jump_start, steps_to_threshold, iqm and beats."""
        return comparison.statistics(self, threshold, baseline)

    def advice_needed(self, score: float = comparison.USUAL_THRESHOLD) -> pl.DataFrame:
        """For each student and teacher, the budget at which it reaches this score."""
        return comparison.advice_needed(self, score)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from .report.page import as_html, table_of

        return as_html(table_of(self, self.folder.name))


def load(folder: str | PathLike[str]) -> Results:
    """A finished run. While one is being extended, its results as they last stood."""
    path = Path(folder).expanduser().resolve()
    manifest = read_manifest(path)
    if not manifest.finished_sessions:
        raise BadInput(f"the run in {folder} is not finished: run it again with the same --out")
    keys = manifest.experiment | {"sessions": manifest.finished_sessions}
    return Results(path, replace(manifest, experiment=keys))
