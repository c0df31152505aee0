"""The report's figures, each made from stored results alone, with its name and caption."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...protocol.errors import BadInput
from ...protocol.support.arrays import Array
from ...protocol.support.settings import suggestion
from ...protocol.world import World
from ..results.curves import SPENDING_SESSIONS, spending_curves
from ..results.finished_run import FinishedRun
from ..results.statistics import with_units
from ..storage.manifest import KEY, ConditionRecord
from .plotting import curve_panels, fit, line_style, panels, styled
from .tables import measure_of

NARROWEST, WIDEST = 2.0, 40.0  # inches
MAX_PANELS, MAX_LINES, MAX_MAPS, MAX_TRAININGS = 12, 12, 24, 7
MAP_BINS = 48
NARROWEST_MAP = 2.1  # inches
_NO_CURVE = pl.DataFrame(schema=dict.fromkeys(("x", "mean", "low", "high"), pl.Float64))

Only = Mapping[str, object]
"""For some of task, student, teacher and budget: the value to draw, or a list of them."""

Chosen = list[tuple[FinishedRun, ConditionRecord]]


class Shown(NamedTuple):
    """A condition, and where it is drawn."""

    run: FinishedRun
    condition: ConditionRecord
    panel: str
    line: str

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.condition.key.values())

    def ledger(self) -> pl.LazyFrame:
        return self.run.scan("ledger").filter(**self.condition.key)


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def pictures_of(
    runs: Sequence[FinishedRun], width: float, measure: str | None, only: Only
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
        learning(shown, measure, False, width),
    )
    if evaluated := [s for s in shown if s.run.evaluated]:
        yield Picture(
            "unaided",
            "The student unaided",
            "Alone, greedy and not learning, after so much training.",
            learning(evaluated, measure, True, width),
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
            spending(shown, width),
        )
    if mapped := [s for s in advised if _world(s).is_vector]:
        yield Picture(
            "map",
            "Where advice was given",
            "White cells had none."
            + f" The first {MAX_MAPS} conditions." * (len(mapped) > MAX_MAPS),
            advice_maps(mapped, width),
        )
    if learned := [s for s in advised if s.condition.learned]:
        yield Picture(
            "learned",
            "What the trained teachers learned",
            "The moments at which each training advised its first four students. "
            "The maps above show where.",
            learned_timing(learned, width),
        )


@styled
def learning(shown: Sequence[Shown], measure: str, unaided: bool, width: float) -> Figure:
    unit = "steps" if any(s.run.manifest.unit == "steps" for s in shown) else "episodes"
    lines = _lines(shown, lambda run: run.curves(measure, unaided, unit))
    return curve_panels(
        lines, f"{unit.capitalize()} played", f"{measure.capitalize()} per episode", width
    )


@styled
def spending(shown: Sequence[Shown], width: float) -> Figure:
    def curves(run: FinishedRun) -> pl.DataFrame:
        with run.reading("ledger"):  # the episodes have been read by now
            return spending_curves(run.scan("episodes"), run.scan("ledger"), run.manifest)

    figure = curve_panels(_lines(shown, curves), "Steps played", "Advice given", width)
    for panel in figure.axes:  # most is spent in the first episodes
        panel.set_xscale("log")
        panel.minorticks_off()
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.locator_params(axis="x", numticks=5)
    return figure


@styled
def advice_maps(shown: Sequence[Shown], width: float) -> Figure:
    """Where advice was given, over the first two dimensions of the state."""
    shown = shown[:MAX_MAPS]
    flat = any(len(_world(s).low) > 1 for s in shown)
    figure, axes = _grid(shown, width, footer=0.6 * flat)
    scale = LogNorm()
    maps = [_pieces_per_session(s) for s in shown]
    scale.autoscale(np.concatenate([counts[counts > 0] for counts, _ in maps]))
    for panel, s, (counts, edges) in zip(axes, shown, maps, strict=True):
        if len(edges) == 1:
            panel.stairs(counts, edges[0], fill=True)
        else:
            extent = (edges[0][0], edges[0][-1], edges[1][0], edges[1][-1])
            image = panel.imshow(
                counts.T, "viridis_r", scale, aspect="auto", origin="lower", extent=extent
            )
        names = [*s.run.manifest.state_names, "Pieces per session"]
        panel.set(xlabel=names[0], ylabel=names[1])
        panel.locator_params(nbins=3)
    if flat:
        height = figure.get_figheight()
        bar = figure.add_axes((0.3, 0.45 / height, 0.4, 0.08 / height))
        figure.colorbar(image, bar, orientation="horizontal", format="{x:g}")
        bar.set_xlabel("Pieces per session")
        bar.minorticks_off()
    return figure


@styled
def learned_timing(shown: Sequence[Shown], width: float) -> Figure:
    """For each training of a teacher that learned: the episodes and steps at which it advised."""
    figure, axes = _grid(shown[:MAX_MAPS], width, footer=0.5)
    for panel, s in zip(axes, shown, strict=False):
        trainings, size = s.condition.trainings, s.condition.class_size
        sample = s.ledger().filter(pl.col("session") < 4 * trainings * size)
        training = pl.col("unit") % trainings
        pieces = with_units(sample, [s.condition]).select("episode", "step", training).collect()
        for number in range(drawn := min(trainings, MAX_TRAININGS)):
            episodes, steps, _ = pieces.filter(unit=number).head(2000)
            beside = 1 + (number / drawn - 0.4) * 0.8
            panel.plot(episodes + beside, steps, rasterized=True, alpha=0.5, **_dots(number))
        panel.set(xlabel="Episode", ylabel="Step")
        panel.locator_params(nbins=5, integer=True, min_n_ticks=1)
    count = min(max(s.condition.trainings for s in shown), MAX_TRAININGS)
    figure.legend(
        [Line2D([], [], **_dots(number)) for number in range(count)],
        [str(number) for number in range(count)],
        title="Training",
        ncols=count,
        columnspacing=0.6,
        handletextpad=0,
    )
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


def _grid(shown: Sequence[Shown], width: float, footer: float) -> tuple[Figure, list[Any]]:
    """A panel for each condition; where that fits, in a row for each student and budget."""
    rows = len({s.panel for s in shown})
    in_a_row = len(shown) // rows if len(shown) % rows == 0 and len(shown) > rows else len(shown)
    layout = fit(in_a_row, width, NARROWEST_MAP)
    return panels([f"{s.line}\n{s.panel}" for s in shown], *layout, footer)


def _pieces_per_session(s: Shown) -> tuple[Array, list[Array]]:
    """A histogram of the states in which advice was given, and the edges of its bins."""
    world = _world(s)
    bounds = list(zip(world.low[:2], world.high[:2], strict=True))
    columns = [pl.col("state").list.get(d).clip(*own).alias(str(d)) for d, own in enumerate(bounds)]
    edges = [_edges(low, high, world.discrete) for low, high in bounds]
    counts = np.zeros([len(along) - 1 for along in edges])
    with s.run.reading("ledger"):
        for states in s.ledger().select(columns).collect_batches():
            counts += np.histogramdd(states.to_numpy(), edges)[0]
    return counts / s.run.manifest.experiment["sessions"], edges


def _dots(number: int) -> dict[str, Any]:
    return line_style(number) | {"linestyle": "", "markersize": 2.5}


def _edges(low: float, high: float, discrete: bool) -> Array:
    if discrete:
        return np.linspace(low - 0.5, high + 0.5, min(int(high - low) + 1, 500) + 1)
    return np.linspace(low, max(high, low + 1e-9), MAP_BINS + 1)


def _world(s: Shown) -> World:
    assert s.run.manifest.world is not None
    return s.run.manifest.world


def choose(runs: Sequence[FinishedRun], only: Only) -> Chosen:
    chosen = [(run, condition) for run in runs for condition in run.manifest.conditions]
    for key, values in only.items():
        if key not in KEY:
            raise BadInput(f"conditions cannot be chosen by {key!r}{suggestion(key, KEY)}")
        wanted = [*map(str, values if isinstance(values, list | tuple | set) else [values])]
        there = dict.fromkeys(str(condition.key[key]) for _, condition in chosen)
        for value in wanted or [""]:
            if value not in there:
                raise BadInput(f"no condition has the {key} {value!r}{suggestion(value, there)}")
        chosen = [(run, own) for run, own in chosen if str(own.key[key]) in wanted]
    return chosen


def arrange(runs: Sequence[FinishedRun], chosen: Chosen) -> list[Shown]:
    """A panel for each task, student and budget, and a line for each teacher, as far as fits."""
    several_tasks = len({condition.task for _, condition in chosen}) > 1
    one_teacher = len({c.teacher for _, c in chosen if c.kind != "none"}) <= 1
    students_are_lines = one_teacher and len({c.student for _, c in chosen}) > 1
    by_panel: dict[str, list[Shown]] = defaultdict(list)
    for run, condition in chosen:
        panel = f"{condition.task}, " * several_tasks + f"budget {condition.budget}"
        line = condition.teacher
        if students_are_lines:
            line = f"{condition.student}, {line}"
        else:
            panel = f"{condition.student}, {panel}"
        line += f" ({run_name(run, runs)})" * (len(runs) > 1)
        by_panel[panel].append(Shown(run, condition, panel, line))
    return [s for lines in list(by_panel.values())[:MAX_PANELS] for s in lines[:MAX_LINES]]


def run_name(run: FinishedRun, runs: Sequence[FinishedRun]) -> str:
    namesakes = sum(other.folder.name == run.folder.name for other in runs)
    return run.folder.name if namesakes == 1 else f"{run.folder.parent.name}/{run.folder.name}"
