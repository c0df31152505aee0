"""The summary: one row for each condition."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from ..storage.atomic import replacing
from ..storage.manifest import KEY, ConditionRecord, Manifest
from .statistics import POSSIBLE, estimate, with_units

MEASURES = ("steps", "reward", "success", "late_steps", "late_reward")
UNAIDED = ("unaided_steps", "unaided_reward", "final_steps", "final_reward")
SCORES = ("score", "late_score")
AGAINST_NONE = ("steps", "reward", "unaided_steps", "unaided_reward")
TOTALS = ("advice", "watched", "look_aheads", "expert_calls")
LATE_SHARE = 0.2  # of a session, for `late_steps` and `late_reward`

Parts = Iterable[pl.DataFrame]  # a table, cut between sessions


def sessions_of(episodes: Parts, evaluations: Parts | None, manifest: Manifest) -> pl.DataFrame:
    played = pl.col("total_steps") - 1 if manifest.unit == "steps" else pl.col("episode")
    whole = ~pl.col("unfinished")
    is_late = played >= int(manifest.length * (1 - LATE_SHARE))
    late = whole & is_late
    cut = ((pl.col("steps") == (manifest.imposed_cap or -1)) & ~pl.col("terminated")).sum()
    sessions = _by_session(
        episodes,
        pl.col("steps", "reward", "success").filter(whole).mean(),
        pl.col("steps", "reward").filter(late).mean().name.prefix("late_"),
        *(_if_known(name, pl.col(name).sum()) for name in TOTALS),
        _if_known("diverged", pl.col("diverged").any()),
        cut.cast(pl.Int64).alias("cut_episodes"),
    )
    if evaluations is None:
        return sessions
    last = pl.col("total_steps") == pl.col("total_steps").max()
    alone = _by_session(
        evaluations,
        pl.col("steps", "reward").mean().name.prefix("unaided_"),
        pl.col("steps", "reward").filter(last).mean().name.prefix("final_"),
        *_scores(manifest, is_late),
        cut.cast(pl.Int64).alias("cut_evaluations"),
    )
    return sessions.hstack(alone.drop(*KEY, "session"))


def score_of(manifest: Manifest) -> pl.Expr | None:
    """A reward, where 0 is random play and 1 is the best expert. None if that is no better."""
    best = max((expert["reward"] for expert in manifest.experts), default=None)
    if best is None or not manifest.random_play or best <= manifest.random_play.reward:
        return None
    worst = manifest.random_play.reward
    return (pl.col("reward") - worst) / float(best - worst)


def _scores(manifest: Manifest, is_late: pl.Expr) -> list[pl.Expr]:
    if (score := score_of(manifest)) is None:
        return []
    return [score.mean().alias("score"), score.filter(is_late).mean().alias("late_score")]


def measures_in(sessions: pl.DataFrame) -> list[str]:
    return [name for name in (*MEASURES, *UNAIDED, *SCORES) if name in sessions.columns]


def summarise(each: pl.DataFrame, conditions: list[ConditionRecord]) -> pl.DataFrame:
    sessions, measures = with_units(each.lazy(), conditions), measures_in(each)
    counts = sessions.group_by(KEY, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias("sessions"),
        *(_if_known(name, pl.col(name).mean()) for name in TOTALS),
        _if_known("diverged", pl.col("diverged").sum().cast(pl.Int64)),
        pl.col("^cut_.*$").sum(),
    )
    compared = [name for name in AGAINST_NONE if name in measures]
    gaps = _against_no_advice(sessions, conditions, compared)
    settings = [c.key | c.swept | c.tuned for c in conditions]
    summary = counts.collect(engine="in-memory")
    for part in (
        estimate(sessions, KEY, measures),
        estimate(gaps, KEY, [f"{name}_vs_none" for name in compared]),
        pl.DataFrame(settings, infer_schema_length=None),
    ):
        summary = summary.join(part, on=KEY, how="left", maintain_order="left")
    return summary.with_columns(POSSIBLE)


def _if_known(name: str, total: pl.Expr) -> pl.Expr:
    """A total over values of which some are unknown is unknown too."""
    return pl.when(pl.col(name).null_count() == 0).then(total)


def write_summary(path: Path, summary: pl.DataFrame) -> None:
    # A spreadsheet would run a label that starts like a formula; an apostrophe keeps it text.
    as_text = pl.col(pl.String).str.replace(r"^(\s*[=+\-@])", "'${1}")
    with replacing(path) as draft:
        draft.write_text(summary.with_columns(as_text).write_csv(), "utf-8")


def _by_session(parts: Parts, *measures: pl.Expr) -> pl.DataFrame:
    groups = (part.lazy().group_by(*KEY, "session", maintain_order=True) for part in parts)
    means = [group.agg(*measures).collect(engine="in-memory") for group in groups]
    return pl.concat(means, rechunk=True)


def differences(
    first: pl.LazyFrame, second: pl.LazyFrame, unit: pl.Expr, measures: Sequence[str]
) -> pl.DataFrame:
    """One row: the means of two conditions' sessions, one less the other on the same seeds."""
    paired = first.join(second, on="session", maintain_order="left")
    gaps = (pl.col(name) - pl.col(f"{name}_right") for name in measures)
    return estimate(paired.select(*gaps, unit=unit, all=0), ["all"], measures).drop("all")


def unadvised_in(sessions: pl.LazyFrame, conditions: list[ConditionRecord]) -> pl.LazyFrame:
    """Each student's sessions without advice. No budget changes them, so its first will do."""
    first = {c.student: c for c in reversed(conditions) if c.kind == "none"}
    keys = pl.LazyFrame([c.key for c in first.values()], sessions.select(KEY).collect_schema())
    return sessions.join(keys, on=KEY, how="semi", maintain_order="left")


def _against_no_advice(
    sessions: pl.LazyFrame, conditions: list[ConditionRecord], measures: list[str]
) -> pl.LazyFrame:
    """Each session less the same student's unadvised session on the same seeds."""
    paired = sessions.join(
        unadvised_in(sessions, conditions),
        on=["student", "session"],
        suffix="_none",
        maintain_order="left",
    )
    return paired.filter(pl.col("teacher") != pl.col("teacher_none")).with_columns(
        (pl.col(name) - pl.col(f"{name}_none")).alias(f"{name}_vs_none") for name in measures
    )
