"""Figures of where and when the advice was given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...protocol.support.arrays import Array
from ...protocol.world import World
from ..results.statistics import with_units
from .arranging import Shown
from .plotting import fit, line_style, panels, styled

MAX_MAPS, MAX_TRAININGS = 24, 7
MAP_BINS = 48
NARROWEST_MAP = 2.1  # inches


def has_a_map(s: Shown) -> bool:
    """Two of many dimensions say little, unless they are a place that the task itself names."""
    names = s.run.manifest.state_names
    return _world(s).is_vector and (len(names) <= 2 or names[:2] == ["x", "y"])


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
