"""The report's figures, each made from stored results alone, with its name and caption."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from ...protocol.errors import BadInput
from ..results import comparison
from ..results.curves import MAX_POINTS, SPENDING_SESSIONS, spending_curves
from ..results.finished_run import Chosen, FinishedRun, choose
from ..results.summary import score_of
from ..storage.manifest import KEY
from .arranging import MAX_LINES, MAX_PANELS, Shown, arrange, run_name
from .plotting import Curves, curve_panels, short_number, styled
from .spending import MAX_MAPS, advice_maps, has_a_map, learned_timing
from .tables import measure_of

NARROWEST, WIDEST = 2.0, 40.0  # inches
ROUGH = 0.02  # a curve's usual jump between points, as a share of its panel's range
SMOOTH_POINTS = 20

_NO_CURVE = pl.DataFrame(schema=dict.fromkeys(("x", "mean", "low", "high"), pl.Float64))


class Drawing(NamedTuple):
    """What the user has chosen. None is for the figure to choose."""

    width: float
    measure: str | None = None
    against: str | None = None
    points: int | None = None


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def pictures_of(
    runs: Sequence[FinishedRun], drawing: Drawing, only: Mapping[str, object]
) -> Iterator[Picture]:
    if not NARROWEST <= (width := drawing.width) <= WIDEST:
        raise BadInput(f"width = {width:g}: expected inches, from {NARROWEST:g} to {WIDEST:g}")
    usual = measure_of(pl.concat(run.summary.select("steps", "reward") for run in runs))
    drawing = drawing._replace(measure=drawing.measure or usual)
    chosen = choose(runs, only)
    shown = arrange(runs, chosen)
    cut = f" Only {len(shown)} of {len(chosen)} conditions fit here." * (len(shown) < len(chosen))
    better = f"{'Lower' if drawing.measure == 'steps' else 'Higher'} is better."
    figure, smoothed = learning(shown, False, drawing)
    caption = f"{better} Bands are 95% intervals.{smoothed}{cut}"
    yield Picture("learning", "Learning", caption, figure)
    if evaluated := [s for s in shown if s.run.evaluated]:
        figure, smoothed = learning(evaluated, True, drawing)
        caption = f"Alone, greedy and not learning, after so much training.{smoothed}"
        yield Picture("unaided", "The student unaided", caption, figure)
    if budgets := score_by_budget(runs, chosen, width):
        caption = "The student unaided, over its whole session, for each budget."
        yield Picture("budgets", "How much advice is needed", caption, budgets)
    if logged := logged_measures(shown, width):
        yield Picture("measures", "Your own measures", "As your programs logged them.", logged)

    spenders = {
        (run.folder, *key)
        for run in runs
        for key in run.summary.filter(pl.col("advice") > 0).select(KEY).rows()
    }
    if advised := [s for s in shown if (s.run.folder, *s.key) in spenders]:
        caption = f"Pieces of advice given so far, in each of up to {SPENDING_SESSIONS} sessions."
        yield Picture("spend", "When the budget was spent", caption, spending(shown, width))
    if mapped := [s for s in advised if has_a_map(s)]:
        first = f" The first {MAX_MAPS} conditions." * (len(mapped) > MAX_MAPS)
        caption = f"White cells had none.{first}"
        yield Picture("map", "Where advice was given", caption, advice_maps(mapped, width))
    if learned := [s for s in advised if s.condition.learned]:
        caption = "The moments at which each training advised its first four students."
        figure = learned_timing(learned, width)
        yield Picture("learned", "What the trained teachers learned", caption, figure)


@styled
def learning(shown: Sequence[Shown], unaided: bool, drawing: Drawing) -> tuple[Figure, str]:
    """Also a sentence for the caption, if the curves are smoothed."""
    in_steps = any(s.run.manifest.unit == "steps" for s in shown)
    unit, measure = drawing.against or ("steps" if in_steps else "episodes"), str(drawing.measure)

    def curves(points: int) -> dict[str, dict[str, pl.DataFrame]]:
        return _lines(
            shown, lambda run: _possible(run.curves(measure, unaided, unit, points), run, measure)
        )

    lines, smoothed = curves(MAX_POINTS if drawing.points is None else drawing.points), ""
    if drawing.points is None and _is_rough(lines):
        lines = curves(SMOOTH_POINTS)
        smoothed = f" The curves are noisy, so each point is the mean of 1/{SMOOTH_POINTS} of them."
    levels = {s.panel: _levels(s.run, measure) for s in shown}
    what = f"unaided {measure}" if unaided else f"{measure} per episode"
    labels = f"{unit.capitalize()} played", what.capitalize()
    alike = len({s.condition.task for s in shown}) == 1
    return curve_panels(lines, *labels, drawing.width, levels, alike), smoothed


def _possible(curves: pl.DataFrame, run: FinishedRun, measure: str) -> pl.DataFrame:
    """No mean can lie beyond the lowest and the highest that any episode has had."""
    ends = pl.col(f"{measure}_low", f"{measure}_high")
    return curves.with_columns(ends.clip(*_extremes(run, pl.col(measure))))


def _extremes(run: FinishedRun, measure: pl.Expr) -> tuple[float, float]:
    tables = ["episodes", *["evaluations"] * run.evaluated]
    values = pl.concat(run.scan(table).select(value=measure.cast(float)) for table in tables)
    low, high = values.select(low=pl.min("value"), high=pl.max("value")).collect().row(0)
    return low, high


def _is_rough(lines: Mapping[str, Curves]) -> bool:
    for panel in lines.values():
        means = [own[:, 1].to_numpy() for own in panel.values() if len(own) > 2 * SMOOTH_POINTS]
        jumps = [np.median(np.abs(np.diff(mean, 2))) / 2 for mean in means]
        if means and max(jumps) > ROUGH * np.ptp(np.concatenate(means)):
            return True
    return False


def _levels(run: FinishedRun, measure: str) -> dict[str, float]:
    best = max(run.manifest.experts, key=lambda expert: expert["reward"], default={})
    levels = {
        "expert": best.get(measure),
        "random play": getattr(run.manifest.random_play, measure, None),
    }
    return {name: level for name, level in levels.items() if level is not None}


@styled
def score_by_budget(runs: Sequence[FinishedRun], chosen: Chosen, width: float) -> Figure | None:
    """A panel for each student and a line for each teacher, if any was played at two budgets."""
    chosen = [(run, own) for run, own in chosen if run.evaluated and own.budget]
    scored = all(comparison.scale_of(run) == "score" for run, _ in chosen)
    measure = "score" if scored else "unaided_reward"
    points: dict[str, dict[str, list[pl.DataFrame]]] = defaultdict(lambda: defaultdict(list))
    levels, possible = {}, {}
    for run, own in chosen[: 10 * MAX_PANELS * MAX_LINES]:
        panel = own.student + f" ({run_name(run, runs)})" * (len(runs) > 1)
        row = run.summary.filter(**own.key)
        if run.folder not in possible:
            score = score_of(run.manifest) if scored else None
            possible[run.folder] = _extremes(run, pl.col("reward") if score is None else score)
        ends = pl.col(f"{measure}_low", f"{measure}_high").cast(float).clip(*possible[run.folder])
        points[panel][own.teacher].append(row.select("budget", measure, ends))
        levels[panel] = {"expert": 1.0, "random play": 0.0} if scored else _levels(run, "reward")
    lines = {
        panel: {line: pl.concat(rows).sort("budget") for line, rows in [*own.items()][:MAX_LINES]}
        for panel, own in [*points.items()][:MAX_PANELS]
    }
    if not any(len(line) > 1 for own in lines.values() for line in own.values()):
        return None
    figure = curve_panels(lines, "Budget", "Score" if scored else "Unaided reward", width, levels)
    budgets = sorted({own.budget for _, own in chosen})
    for panel_axes in figure.axes:
        panel_axes.set_xscale("log")
        panel_axes.minorticks_off()
        ticks = budgets[:: -(-len(budgets) // 6)]
        panel_axes.set_xticks(ticks, [f"{budget:,}" for budget in ticks])
    return figure


@styled
def logged_measures(shown: Sequence[Shown], width: float) -> Figure | None:
    """A panel for each measure, with a line for each condition."""
    lines: dict[str, dict[str, pl.DataFrame]] = defaultdict(dict)
    for run in {s.run.folder: s.run for s in shown}.values():
        if run.measures is None:
            continue
        names = run.measures.filter(pl.col("value").is_finite()).select("role", "name")
        for role, name in names.unique(maintain_order=True).head(MAX_PANELS).rows():
            curves = run.logged_curves(role, name).partition_by(
                KEY, as_dict=True, include_key=False
            )
            for s in [s for s in shown if s.run is run and s.key in curves][:MAX_LINES]:
                lines[f"{name} ({role})"][f"{s.line}, {s.panel}"] = curves[s.key]
    if not lines:
        return None
    played = f"{shown[0].run.manifest.unit.capitalize()} played"
    return curve_panels(dict([*lines.items()][:MAX_PANELS]), played, "", width, alike=False)


@styled
def spending(shown: Sequence[Shown], width: float) -> Figure:
    def curves(run: FinishedRun) -> pl.DataFrame:
        with run.reading("ledger"):  # the episodes have been read by now
            spent = spending_curves(run.scan("episodes"), run.scan("ledger"), run.manifest)
        return spent.with_columns(pl.col("advice_low", "advice_high").clip(0, pl.col("budget")))

    figure = curve_panels(_lines(shown, curves), "Steps played", "Advice given", width)
    for panel in figure.axes:  # most is spent in the first episodes
        panel.set_xscale("log")
        panel.minorticks_off()
        panel.xaxis.set_major_formatter(short_number)
        panel.locator_params(axis="x", numticks=4)
    return figure


def _lines(
    shown: Sequence[Shown], curves: Callable[[FinishedRun], pl.DataFrame]
) -> dict[str, dict[str, pl.DataFrame]]:
    """For each panel and line, its condition's part of its run's curves."""
    runs = {s.run.folder: s.run for s in shown}
    parts = {
        folder: curves(run).partition_by(KEY, as_dict=True, include_key=False)
        for folder, run in runs.items()
    }
    lines: dict[str, dict[str, pl.DataFrame]] = defaultdict(dict)
    for s in shown:
        lines[s.panel][s.line] = parts[s.run.folder].get(s.key, _NO_CURVE)
    return lines
