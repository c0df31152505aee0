"""Tells a student's own episodes from those that a teacher led."""

import polars as pl

from .tables import KEY


def own_episodes(episodes: pl.DataFrame) -> pl.DataFrame:
    """Those not advised at every step. `own_episode` numbers them in each session, from 0."""
    own = episodes.filter(pl.col("advice") < pl.col("steps"))
    return own.with_columns(own_episode=pl.int_range(pl.len()).over(*KEY, "session"))
