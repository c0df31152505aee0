"""The figures that some runs call for, each with its name and its caption."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl
from matplotlib.figure import Figure

from ...protocol.errors import BadInput
from ..results.curves import SPENDING_SESSIONS
from ..results.loading import Results
from ..results.tables import KEY
from . import figures
from .arranging import Only, arrange, choose
from .table import measure_of

NARROWEST, WIDEST = 2.0, 40.0  # inches


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def pictures_of(
    runs: Sequence[Results], width: float, measure: str | None, only: Only
) -> Iterator[Picture]:
    if not NARROWEST <= width <= WIDEST:
        raise BadInput(f"width = {width:g}: expected inches, from {NARROWEST:g} to {WIDEST:g}")
    measure = measure or measure_of(pl.concat(r.summary.select("steps", "reward") for r in runs))
    chosen = choose(runs, only)
    shown = arrange(runs, chosen)
    cut = f" Only {len(shown)} of {len(chosen)} conditions fit here." * (len(shown) < len(chosen))
    yield Picture(
        "learning",
        "Learning",
        f"{'Lower' if measure == 'steps' else 'Higher'} is better. Bands are 95% intervals.{cut}",
        figures.learning(shown, measure, False, width),
    )
    if evaluated := [s for s in shown if s.run.evaluated]:
        yield Picture(
            "unaided",
            "The student unaided",
            "Alone, greedy and not learning, after each number of episodes.",
            figures.learning(evaluated, measure, True, width),
        )

    spenders = {
        (run.folder, *key)
        for run in runs
        for key in run.summary.filter(pl.col("advice") > 0).select(KEY).rows()
    }
    if advised := [s for s in shown if (s.run.folder, *s.key) in spenders]:
        yield Picture(
            "spend",
            "When the budget was spent",
            f"Pieces of advice given so far, in each of up to {SPENDING_SESSIONS} sessions.",
            figures.spending(shown, width),
        )
        yield Picture(
            "map",
            "Where advice was given",
            "White cells had none."
            + f" The first {figures.MOST_MAPS} conditions." * (len(advised) > figures.MOST_MAPS),
            figures.advice_maps(advised, width),
        )
    if learned := [s for s in advised if s.condition["learned"]]:
        yield Picture(
            "learned",
            "What the trained teachers learned",
            "The moments at which each training advised its first four students. "
            "The maps above show where.",
            figures.learned_timing(learned, width),
        )
