"""The report's figures, each made from stored results alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..results.loading import Results
from ..results.statistics import estimate, with_units
from ..results.tables import KEY
from .drawing import curve_panels, line_style, panels, styled

MOST_POINTS = 100  # of a curve; longer sessions are averaged in blocks of episodes
MOST_PANELS, MOST_LINES, MOST_MAPS = 12, 12, 24
MOST_TRAININGS = 7
MAP_BINS = 48


class Shown(NamedTuple):
    """A condition, and where it is drawn."""

    run: Results
    condition: dict[str, Any]
    panel: str
    line: str

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.condition[name] for name in KEY)

    def ledger(self) -> pl.LazyFrame:
        return self.run.scan("ledger").filter(**dict(zip(KEY, self.key, strict=True)))


def arrange(runs: Sequence[Results]) -> list[Shown]:
    """A panel for each task, student and budget, and a line for each teacher, as far as fits."""
    everything = [(run, condition) for run in runs for condition in run.record["conditions"]]
    several_tasks = len({condition["task"] for _, condition in everything}) > 1
    one_teacher = len({c["teacher"] for _, c in everything if c["kind"] != "none"}) <= 1
    by_panel: dict[str, list[Shown]] = defaultdict(list)
    for run, condition in everything:
        panel = f"{condition['task']}, " * several_tasks + f"budget {condition['budget']}"
        line = condition["teacher"]
        if one_teacher and len({c["student"] for c in run.record["conditions"]}) > 1:
            line = f"{condition['student']}, {line}"
        else:
            panel = f"{condition['student']}, {panel}"
        line += f" ({run_name(run, runs)})" * (len(runs) > 1)
        by_panel[panel].append(Shown(run, condition, panel, line))
    return [s for lines in list(by_panel.values())[:MOST_PANELS] for s in lines[:MOST_LINES]]


def run_name(run: Results, runs: Sequence[Results]) -> str:
    namesakes = sum(other.folder.name == run.folder.name for other in runs)
    return run.folder.name if namesakes == 1 else f"{run.folder.parent.name}/{run.folder.name}"


def curves_of(run: Results, table: str, measure: str) -> dict[tuple[Any, ...], pl.DataFrame]:
    """For each condition: episode, mean, low and high. "spent" is the advice given so far."""
    episodes = run.record["experiment"]["episodes"]
    block = math.ceil(episodes / MOST_POINTS)
    point = pl.min_horizontal(pl.col("episode") // block * block + block, episodes)
    value = pl.col("advice").sum() if measure == "spent" else pl.col(measure).mean()
    # Part by part and then point by point, so that a large run is never held whole.
    by_point = defaultdict(list)
    for part in run.parts(table):
        rows = with_units(part.lazy(), run.record["conditions"]).with_columns(point=point)
        sessions = rows.group_by("condition", "unit", "session", "point").agg(value.alias(measure))
        if measure == "spent":
            so_far = pl.col("spent").cum_sum().over("condition", "session", order_by="point")
            sessions = sessions.with_columns(so_far)
        for (at,), frame in sessions.drop("session").collect().group_by("point"):
            by_point[at].append(frame)
    curves = pl.concat(
        estimate(pl.concat(by_point[at]).lazy(), ["condition", "point"], [measure])
        for at in sorted(by_point)
    )
    keys = [tuple(condition[name] for name in KEY) for condition in run.record["conditions"]]
    parts = curves.partition_by("condition", as_dict=True, include_key=False)
    return {keys[number]: curve for (number,), curve in parts.items()}


@styled
def curves(shown: Sequence[Shown], table: str, measure: str, y_label: str) -> Figure:
    runs = {s.run.folder: s.run for s in shown}
    known = {folder: curves_of(run, table, measure) for folder, run in runs.items()}
    lines: dict[str, dict[str, pl.DataFrame]] = defaultdict(dict)
    for s in shown:
        lines[s.panel][s.line] = known[s.run.folder][s.key]
    figure = curve_panels(lines, "Episode", y_label)
    for panel in figure.axes if measure == "spent" else ():  # most is spent in the first episodes
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    return figure


@styled
def advice_maps(shown: Sequence[Shown]) -> Figure:
    """Where advice was given, over the first two dimensions of the state."""
    shown = shown[:MOST_MAPS]
    figure, axes = panels([f"{s.line}; {s.panel}" for s in shown], 3, (3.1, 2.7))
    for panel, s in zip(axes, shown, strict=True):
        world = s.run.record["world"]
        low, high = world["low"][:2], world["high"][:2]
        columns = [
            pl.col("state").list.get(d).clip(low[d], high[d]).alias(str(d)) for d in range(len(low))
        ]
        edges = [_edges(a, b, world["discrete"]) for a, b in zip(low, high, strict=True)]
        counts = np.zeros([len(along) - 1 for along in edges])
        for states in s.ledger().select(columns).collect_batches():
            counts += np.histogramdd(states.to_numpy(), edges)[0]
        names = [*s.run.record["state_names"], "Pieces per session"]
        if len(low) == 1:
            panel.stairs(counts / s.run.record["experiment"]["sessions"], edges[0], fill=True)
        else:
            extent = (edges[0][0], edges[0][-1], edges[1][0], edges[1][-1])
            image = np.ma.masked_equal(counts.T, 0)
            panel.imshow(
                image, "viridis_r", PowerNorm(0.4, 0), aspect="auto", origin="lower", extent=extent
            )
        panel.set(xlabel=names[0], ylabel=names[1])
        panel.locator_params(nbins=4)
    return figure


@styled
def learned_timing(shown: Sequence[Shown]) -> Figure:
    """For each training of a teacher that learned: the episodes and steps at which it advised."""
    shown = shown[:MOST_MAPS]
    figure, axes = panels([f"{s.line}; {s.panel}" for s in shown], 3, (3.1, 2.7), footer=0.5)
    for panel, s in zip(axes, shown, strict=True):
        training = pl.col("session") // s.condition["class_size"] % s.condition["trainings"]
        sample = s.ledger().filter(pl.col("session") < 4 * s.condition["trainings"])
        pieces = sample.select("episode", "step", training=training).collect()
        for number in range(min(s.condition["trainings"], MOST_TRAININGS)):
            episodes, steps, _ = pieces.filter(training=number).head(2000)
            beside = 1 + (number / min(s.condition["trainings"], MOST_TRAININGS) - 0.4) * 0.8
            panel.plot(episodes + beside, steps, rasterized=True, alpha=0.5, **_dots(number))
        panel.set(xlabel="Episode", ylabel="Step")
        panel.locator_params(nbins=5, integer=True, min_n_ticks=1)
    count = min(max(s.condition["trainings"] for s in shown), MOST_TRAININGS)
    handles = [Line2D([], [], **_dots(n)) for n in range(count)]
    labels = [str(number) for number in range(count)]
    figure.legend(
        handles,
        labels,
        title="Training",
        loc="lower center",
        ncols=count,
        frameon=False,
        columnspacing=0.6,
        handletextpad=0,
    )
    return figure


def _dots(number: int) -> dict[str, Any]:
    return line_style(number) | {"linestyle": "", "markersize": 2.5}


def _edges(low: float, high: float, discrete: bool) -> np.typing.NDArray[np.float64]:
    if discrete:
        return np.linspace(low - 0.5, high + 0.5, min(int(high - low) + 1, 500) + 1)
    return np.linspace(low, max(high, low + 1e-9), MAP_BINS + 1)
