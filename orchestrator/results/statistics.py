"""Means with 95% intervals.

An interval is Student's t over independent units. A unit is a session; or a class, whose sessions
share a budget; or one training of a teacher, where there are several.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtrit

from ..storage.manifest import KEY, ConditionRecord
from ..storage.tables import TRAINING

POSSIBLE = pl.col("^success_(low|high)$").clip(0, 1)
"""The interval of a share, where it can be."""


def with_units(frame: pl.LazyFrame, conditions: list[ConditionRecord]) -> pl.LazyFrame:
    """Add `condition`, its number, and `unit`, which numbers its independent units."""
    rows = [c.key | {"class_size": c.class_size, "trainings": c.trainings} for c in conditions]
    design = pl.LazyFrame(rows)
    unit = TRAINING.fill_null(pl.col("session") // pl.col("class_size"))
    joined = frame.join(design.with_row_index("condition"), on=KEY, maintain_order="left")
    return joined.with_columns(unit=unit).drop("class_size", "trainings")


def shared_unit(first: ConditionRecord, second: ConditionRecord) -> pl.Expr:
    """The units that are independent in both of two conditions, for differences between them."""
    size = math.lcm(first.class_size, second.class_size)
    trained = [c for c in (first, second) if c.trainings > 1]
    groups = math.gcd(*(c.trainings if c.class_size == size else 1 for c in trained))
    return pl.col("session") // size % groups if trained else pl.col("session") // size


def estimate(frame: pl.LazyFrame, by: Sequence[str], measures: Sequence[str]) -> pl.DataFrame:
    """For each group and measure: the mean, `_low` and `_high`. One unit gives no interval."""
    spreads = (
        frame.group_by(*by, "unit", maintain_order=True)
        .agg(pl.col(measures).mean())
        .group_by(by, maintain_order=True)
        .agg(
            pl.col(measures).count().name.suffix("_units"),
            pl.col(measures).mean(),
            pl.col(measures).std().name.suffix("_sd"),
        )
        .collect(engine="in-memory")  # streaming adds floats in an order that varies
    )

    def reach(name: str) -> pl.Expr:
        units = spreads[f"{name}_units"].to_numpy().astype(float).clip(1)
        return pl.lit(pl.Series(stdtrit(units - 1, 0.975) / np.sqrt(units))) * pl.col(f"{name}_sd")

    return spreads.select(
        *by,
        *(
            column
            for name in measures
            for column in (
                pl.col(name),
                (pl.col(name) - reach(name)).alias(f"{name}_low"),
                (pl.col(name) + reach(name)).alias(f"{name}_high"),
            )
        ),
    )
