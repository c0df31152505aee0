"""Means and intervals over the course of a session, for each condition."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from ..storage.manifest import ConditionRecord, Manifest
from ..storage.tables import ROWS_AT_ONCE
from .statistics import POSSIBLE, estimate, with_units

MAX_POINTS = 100  # longer sessions are averaged in blocks of episodes
SPENDING_POINTS, SPENDING_SESSIONS = 40, 200


def learning_curves(
    parts: Iterable[pl.DataFrame], measure: str, manifest: Manifest, points: int
) -> pl.DataFrame:
    """After each number of `episodes`: the measure, `_low` and `_high`."""
    keys, conditions = manifest.experiment, manifest.conditions
    block = math.ceil(keys["episodes"] / points)
    played = (pl.col("episode") + 1).max().over(pl.col("episode") // block)

    # Part by part, and then a few points at a time, so that a large run is never held whole.
    stretch = block * math.ceil(ROWS_AT_ONCE / (keys["sessions"] * len(conditions)))
    stretches = defaultdict(list)
    for part in parts:
        rows = with_units(part.lazy(), conditions).with_columns(episodes=played)
        sessions = rows.group_by("condition", "unit", "session", "episodes", maintain_order=True)
        means = sessions.agg(pl.col(measure).mean()).drop("session").collect(engine="in-memory")
        for (number,), frame in means.group_by((pl.col("episodes") - 1) // stretch):
            stretches[number].append(frame)
    curves = pl.concat(
        estimate(pl.concat(frames).lazy(), ["condition", "episodes"], [measure])
        for frames in stretches.values()
    )
    return _labelled(curves.with_columns(POSSIBLE), conditions)


def spaced(count: int, unit: int, points: int) -> list[int]:
    """Multiples of the unit up to `count` of them, evenly spread and not too many."""
    return sorted({math.ceil(count * n / points) * unit for n in range(1, points + 1)})


def curves_in_steps(
    parts: Iterable[pl.DataFrame], measure: str, marks: list[int], manifest: Manifest
) -> pl.DataFrame:
    """After each number of `total_steps`: the measure, `_low` and `_high`.

    A session's value is the mean of its whole episodes that ended since the mark before, or else
    its latest value. Leaving it out would favour the sessions whose episodes are short.
    """
    at, session = pl.Series("total_steps", marks), ["condition", "unit", "session"]
    mark = pl.lit(at).gather(pl.lit(at).search_sorted(pl.col("total_steps")))
    values = []
    for part in parts:
        rows = with_units(part.lazy(), manifest.conditions)
        whole = rows.filter(~pl.col("unfinished")) if "unfinished" in part.columns else rows
        ended = whole.filter(pl.col("total_steps") <= marks[-1]).group_by(
            *session, mark, maintain_order=True
        )
        values.append(
            rows.select(session)
            .unique(maintain_order=True)
            .join(at.to_frame().lazy(), how="cross", maintain_order="left_right")
            .join(
                ended.agg(pl.col(measure).mean()),
                on=[*session, at.name],
                how="left",
                maintain_order="left",
            )
            .with_columns(pl.col(measure).forward_fill().over(session))
            .collect(engine="in-memory")
        )
    # A curve starts once every session has ended an episode.
    point = ["condition", "total_steps"]
    known = pl.concat(values).lazy().filter(pl.col(measure).null_count().over(point) == 0)
    return _labelled(estimate(known, point, [measure]).with_columns(POSSIBLE), manifest.conditions)


def spending_curves(
    episodes: pl.LazyFrame, ledger: pl.LazyFrame, manifest: Manifest
) -> pl.DataFrame:
    """After each number of `steps` of the first sessions: the `advice` given, `_low`, `_high`."""
    conditions = manifest.conditions

    def sample(table: pl.LazyFrame) -> pl.LazyFrame:
        return with_units(table.filter(pl.col("session") < SPENDING_SESSIONS), conditions)

    session, steps = ["condition", "unit", "session"], pl.col("steps")
    starts = sample(episodes).select(
        *session, "episode", start=(steps.cum_sum() - steps).over(session), steps=steps
    )
    longest = starts.select((pl.col("start") + steps).max()).collect().item()
    marks = pl.Series(
        "steps", np.unique(np.geomspace(1, longest, SPENDING_POINTS).round().astype(int))
    )
    mark = pl.lit(marks).gather(pl.lit(marks).search_sorted(pl.col("start") + pl.col("step") + 1))
    given = (
        sample(ledger)
        .join(starts, on=[*session, "episode"])
        .group_by(*session, mark)
        .agg(advice=pl.len())
    )
    so_far = (
        starts.filter(episode=0)
        .select(session)
        .join(marks.to_frame().lazy(), how="cross", maintain_order="left_right")
        .join(given, on=[*session, "steps"], how="left", maintain_order="left")
        .with_columns(pl.col("advice").fill_null(0).cum_sum().over(session))
    )
    return _labelled(estimate(so_far, ["condition", "steps"], ["advice"]), conditions)


def _labelled(curves: pl.DataFrame, conditions: list[ConditionRecord]) -> pl.DataFrame:
    curves = curves.sort(curves.columns[:2])
    labels = pl.DataFrame([condition.key for condition in conditions])
    return labels[curves["condition"]].hstack(curves.drop("condition"))
