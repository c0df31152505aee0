"""The summary: one row for each condition."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from ..storage.atomic import replacing
from ..storage.manifest import KEY, ConditionRecord, Manifest
from .statistics import POSSIBLE, estimate, with_units

MEASURES = ("steps", "reward", "success", "late_steps", "late_reward")
LATE_SHARE = 0.2  # of a session's episodes, for `late_steps` and `late_reward`

Parts = Iterable[pl.DataFrame]  # a table, cut between sessions


def sessions_of(episodes: Parts, manifest: Manifest) -> pl.LazyFrame:
    late = pl.col("episode") >= int(manifest.experiment["episodes"] * (1 - LATE_SHARE))
    return _by_session(
        episodes,
        pl.col("steps", "reward", "success").mean(),
        pl.col("steps", "reward").filter(late).mean().name.prefix("late_"),
        pl.col("advice", "watched", "look_aheads").sum(),
    )


def summarise(
    sessions: pl.LazyFrame, evaluations: Parts | None, manifest: Manifest
) -> pl.DataFrame:
    conditions = manifest.conditions
    sessions = with_units(sessions, conditions)

    counts = sessions.group_by(KEY, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias("sessions"), pl.col("advice", "watched", "look_aheads").mean()
    )
    parts = [
        estimate(sessions, KEY, MEASURES),
        estimate(
            _against_no_advice(sessions, conditions), KEY, ["steps_vs_none", "reward_vs_none"]
        ),
    ]
    if evaluations is not None:
        alone = _by_session(evaluations, pl.col("steps", "reward").mean().name.prefix("unaided_"))
        parts.append(
            estimate(with_units(alone, conditions), KEY, ["unaided_steps", "unaided_reward"])
        )
    settings = [c.key | c.swept | c.tuned for c in conditions]
    parts.append(pl.DataFrame(settings, infer_schema_length=None))

    summary = counts.collect(engine="in-memory")
    for part in parts:
        summary = summary.join(part, on=KEY, how="left", maintain_order="left")
    return summary.with_columns(POSSIBLE)


def write_summary(path: Path, summary: pl.DataFrame) -> None:
    # A spreadsheet would run a label that starts like a formula; an apostrophe keeps it text.
    as_text = pl.col(pl.String).str.replace(r"^(\s*[=+\-@])", "'${1}")
    with replacing(path) as draft:
        draft.write_text(summary.with_columns(as_text).write_csv(float_precision=6), "utf-8")


def _by_session(parts: Parts, *measures: pl.Expr) -> pl.LazyFrame:
    groups = (part.lazy().group_by(*KEY, "session", maintain_order=True) for part in parts)
    means = [group.agg(*measures).collect(engine="in-memory") for group in groups]
    return pl.concat(means, rechunk=True).lazy()


def differences(
    first: pl.LazyFrame, second: pl.LazyFrame, unit: pl.Expr, measures: Sequence[str]
) -> pl.DataFrame:
    """One row: the means of two conditions' sessions, one less the other on the same seeds."""
    paired = first.join(second, on="session", maintain_order="left")
    gaps = (pl.col(name) - pl.col(f"{name}_right") for name in measures)
    return estimate(paired.select(*gaps, unit=unit, all=0), ["all"], measures).drop("all")


def _against_no_advice(sessions: pl.LazyFrame, conditions: list[ConditionRecord]) -> pl.LazyFrame:
    """Each session less the same student's unadvised session on the same seeds."""
    silent = next(((c.teacher, c.budget) for c in conditions if c.kind == "none"), ("", -1))
    # No budget changes a session without advice, so one baseline serves them all.
    baseline = sessions.filter(teacher=silent[0], budget=silent[1])
    paired = sessions.filter(pl.col("teacher") != silent[0]).join(
        baseline, on=["student", "session"], suffix="_none", maintain_order="left"
    )
    return paired.with_columns(
        (pl.col(name) - pl.col(f"{name}_none")).alias(f"{name}_vs_none")
        for name in ("steps", "reward")
    )
