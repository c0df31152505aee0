"""The measures by which papers compare methods, each with a 95% interval.

Area, jump-start and steps to a threshold are from Taylor and Stone (2009). The interquartile mean
and the probability of improvement are from Agarwal et al. (2021). All are of the student unaided,
as a score where the run has an expert, and otherwise as a reward.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ...protocol.errors import BadInput
from ...protocol.support.arrays import Array
from ..storage.manifest import KEY, ConditionRecord
from .finished_run import FinishedRun
from .statistics import estimate, with_units
from .summary import score_of, unadvised_in

USUAL_THRESHOLD = 0.9  # a score
RESAMPLES = 5000
FEWEST_RESAMPLED = 5  # units; resampling fewer gives an interval that is far too narrow
METHOD = ("student", "teacher", "budget")

Baseline = Mapping[str, object] | None
"""Some of student, teacher and budget. The rest are those of the method that is compared."""


def scale_of(run: FinishedRun) -> str:
    """The column of `sessions` that holds the area under a session's curve."""
    if not run.evaluated:
        raise BadInput("these measures are of the student unaided: the run needs `evaluate_every`")
    return "score" if "score" in run.sessions.columns else "unaided_reward"


def statistics(run: FinishedRun, threshold: float | None, baseline: Baseline) -> pl.DataFrame:
    if scale_of(run) == "score" and threshold is None:
        threshold = USUAL_THRESHOLD
    value, at = pl.col("value"), pl.col("total_steps")
    score = score_of(run.manifest)
    each = pl.concat(
        part.group_by(*KEY, "session", "total_steps", maintain_order=True)
        .agg(value=(pl.col("reward") if score is None else score).mean())
        .group_by(*KEY, "session", maintain_order=True)
        .agg(
            area=value.mean(),
            final=value.last(),
            first=value.first(),
            reached_at=at.filter(value >= (math.inf if threshold is None else threshold)).min(),
            length=at.max(),
        )
        for part in run.parts("evaluations")
    )
    conditions = run.manifest.conditions
    alone = unadvised_in(each.lazy(), conditions).collect()
    each = each.join(
        alone.select("student", "session", alone="first"),
        on=["student", "session"],
        how="left",
        maintain_order="left",
    ).with_columns(jump_start=pl.col("first") - pl.col("alone"))
    table = estimate(with_units(each.lazy(), conditions), KEY, ["area", "final", "jump_start"])
    if threshold is not None:
        groups = each.group_by(KEY, maintain_order=True)
        rows = [_time_to_threshold(own) for _, own in groups]
        table = table.hstack(pl.DataFrame(rows, dict.fromkeys(rows[0], pl.Float64)))
    return table.join(compare([run], baseline), on=METHOD, maintain_order="left")


def _time_to_threshold(sessions: pl.DataFrame) -> dict[str, float | None]:
    """The median by Kaplan and Meier, so that a session that never gets there still counts."""
    from scipy import stats

    times, never = sessions["reached_at"], sessions["reached_at"].is_null()
    data = stats.CensoredData.right_censored(times.fill_null(sessions["length"]), never)
    waiting = stats.ecdf(data).sf
    with warnings.catch_warnings(action="ignore"):  # the band is undefined where nobody is left
        band: Any = waiting.confidence_interval(0.95, method="log-log")

    def median(shares: Array) -> float | None:
        known = np.where(np.isnan(shares), waiting.probabilities, shares)
        return next(map(float, waiting.quantiles[known <= 0.5 + 1e-9]), None)

    return {
        "reached": 1 - float(never.to_numpy().mean()),
        "steps_to_threshold": median(waiting.probabilities),
        "steps_to_threshold_low": median(band.low.probabilities),
        "steps_to_threshold_high": median(band.high.probabilities),
    }


def compare(runs: Sequence[FinishedRun], baseline: Baseline = None) -> pl.DataFrame:
    """For each method that all the runs have: `iqm`, and the chance that it `beats` the baseline.

    Each run is a task, and the bootstrap resamples within each. The default baseline is `none`.
    """
    if len(runs) > 1 and (poor := [run for run in runs if scale_of(run) != "score"]):
        raise BadInput(f"{poor[0].folder} has no score, and rewards cannot be pooled across tasks")
    if unknown := set(baseline or ()) - set(METHOD):
        raise BadInput(f"a baseline is chosen by {', '.join(METHOD)}, not by {min(unknown)!r}")
    tasks = [_by_method(run) for run in runs]
    shared = [c for c in runs[0].manifest.conditions if all(_method(c) in own for own in tasks)]
    if not shared:
        raise BadInput("these runs have no student, teacher and budget in common")
    rows, rivals = [], [_rival(condition, shared, baseline) for condition in shared]
    if baseline and not any(rivals):
        raise BadInput(f"no other condition has the baseline's {dict(baseline)}")
    for condition, rival in zip(shared, rivals, strict=True):
        ours = [own[_method(condition)] for own in tasks]
        row = _bootstrapped("iqm", interquartile_mean, ours)
        theirs = [own[_method(rival)] for own in tasks] if rival else []
        row |= _bootstrapped("beats", chance_of_beating, ours + theirs if theirs else [])
        rows.append(row)
    labels = pl.DataFrame(list(map(_method, shared)), METHOD, orient="row")
    return labels.hstack(pl.DataFrame(rows, dict.fromkeys(rows[0], pl.Float64)))


def interquartile_mean(*tasks: Array, axis: int = -1) -> Any:
    from scipy import stats

    return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)


def chance_of_beating(*tasks: Array, axis: int = -1) -> Any:
    """One method's sessions on each task, and then the other's. A tie counts as half."""
    from scipy import stats

    chances = []
    for ours, theirs in zip(tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :], strict=True):
        with np.errstate(all="ignore"):  # only the p-value minds that all are equal
            wins = stats.mannwhitneyu(ours, theirs, axis=axis, method="asymptotic").statistic
        chances.append(wins / (ours.shape[axis] * theirs.shape[axis]))
    return np.mean(chances, axis=0)


def _bootstrapped(name: str, statistic: Callable[..., Any], samples: list[Array]) -> dict[str, Any]:
    from scipy import stats

    value = float(statistic(*samples)) if samples else None
    low = high = None
    if min(map(len, samples), default=0) >= FEWEST_RESAMPLED:
        options: dict[str, Any] = {"method": "percentile", "random_state": 0, "vectorized": True}
        batch = max(10**6 // sum(map(len, samples)), 1)
        with warnings.catch_warnings(action="ignore"):  # of sessions that are all alike
            found = stats.bootstrap(
                samples, statistic, n_resamples=RESAMPLES, batch=batch, **options
            )
        low, high = map(float, found.confidence_interval)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _by_method(run: FinishedRun) -> dict[tuple[Any, ...], Array]:
    """One value for each independent unit."""
    units = with_units(run.sessions.lazy(), run.manifest.conditions)
    means = units.group_by(*METHOD, "unit", maintain_order=True).agg(
        value=pl.col(scale_of(run)).mean()
    )
    parts = means.collect(engine="in-memory").partition_by(METHOD, as_dict=True)
    return {method: own["value"].to_numpy() for method, own in parts.items()}


def _method(condition: ConditionRecord) -> tuple[Any, ...]:
    return tuple(condition.key[name] for name in METHOD)


def _rival(
    own: ConditionRecord, conditions: list[ConditionRecord], baseline: Baseline
) -> ConditionRecord | None:
    """Of those that the baseline describes, the most like this one."""
    if baseline:
        fitting = [
            c for c in conditions if all(str(c.key[k]) == str(baseline[k]) for k in baseline)
        ]
    else:
        fitting = [c for c in conditions if c.kind == "none" and c.student == own.student]
    nearest = max(fitting, key=lambda c: [c.key[k] == own.key[k] for k in METHOD], default=None)
    return None if nearest is own else nearest


def advice_needed(run: FinishedRun, score: float) -> pl.DataFrame:
    """For each student and teacher, the `budget` at which its mean first reaches the score.

    Between two budgets that were played, the score is taken as linear in the logarithm of the
    budget. The interval is where the ends of the score's interval reach it.
    """
    measure, rows = scale_of(run), []
    advised = run.summary.filter(pl.col("budget") > 0).sort("budget", maintain_order=True)
    silent = [c.teacher for c in run.manifest.conditions if c.kind == "none"]
    advised = advised.filter(~pl.col("teacher").is_in(silent))
    for method, own in advised.group_by("student", "teacher", maintain_order=True):
        ends = (
            _crossing(own["budget"], own[measure + end], score) for end in ("", "_high", "_low")
        )
        rows.append((*method, *ends))
    budgets = dict.fromkeys(["budget", "budget_low", "budget_high"], pl.Float64)
    return pl.DataFrame(rows, {"student": pl.String, "teacher": pl.String, **budgets}, orient="row")


def _crossing(budgets: pl.Series, scores: pl.Series, wanted: float) -> float | None:
    enough = np.flatnonzero(scores.to_numpy() >= wanted)
    if not len(enough):
        return None
    around = slice(max(enough[0] - 1, 0), enough[0] + 1)
    logarithms = np.log(budgets.to_numpy()[around])
    return round(math.exp(np.interp(wanted, scores.to_numpy()[around], logarithms)), 6)
