"""How every figure looks: readable in grey and by colour-blind readers, and labels stay text."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import RcKeyType

from ..results.writing import replacing

# Okabe and Ito's colours. Dashes and markers tell the lines apart without them.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)))
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")

STYLE: dict[RcKeyType, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "svg.hashsalt": "tutelage",
    "pdf.fonttype": 42,
}
styled = matplotlib.rc_context(STYLE)

Curves = Mapping[str, pl.DataFrame]
"""For each line's label, a frame of four columns: x, mean, low and high."""


def panels(
    titles: Sequence[str], across: int, size: tuple[float, float], footer: float = 0.0
) -> tuple[Figure, list[Axes]]:
    """A grid of axes. Margins are set in inches, which is far quicker than a layout engine."""
    across = min(across, len(titles))
    down = math.ceil(len(titles) / across)
    width, height = size[0] * across + 0.3, size[1] * down + footer
    figure = Figure(figsize=(width, height))
    grid = figure.add_gridspec(
        down,
        across,
        left=0.75 / width,
        right=1 - 0.2 / width,
        top=1 - 0.45 / height,
        bottom=(0.5 + footer) / height,
        wspace=0.7 / (size[0] - 0.7),
        hspace=0.95 / (size[1] - 0.95),
    )
    wrapped = [textwrap.fill(title, int(size[0] * 12), max_lines=2) for title in titles]
    return figure, [figure.add_subplot(grid[i], title=title) for i, title in enumerate(wrapped)]


def curve_panels(curves: Mapping[str, Curves], x_label: str, y_label: str) -> Figure:
    """One panel for each title, with a label's line drawn alike in all of them."""
    labels = list(dict.fromkeys(label for lines in curves.values() for label in lines))
    size = (6.2, 3.6) if len(curves) == 1 else (4.4, 3.1)
    letters = size[0] * min(len(curves), 2) * 13
    columns = max(1, min(len(labels), int(letters / (max(map(len, labels)) + 9))))
    figure, axes = panels(list(curves), 2, size, 0.15 + 0.2 * math.ceil(len(labels) / columns))
    for panel, lines in zip(axes, curves.values(), strict=True):
        for label, frame in lines.items():
            x, mean, low, high = (column.to_numpy() for column in frame)
            style = line_style(labels.index(label))
            every = max(len(x) // 8, 1)
            panel.plot(x, mean, markevery=(labels.index(label) * 2 % every, every), **style)
            panel.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        panel.set(xlabel=x_label, ylabel=y_label)
        if panel is not axes[0]:
            panel.sharey(axes[0])
    axes[0].autoscale()
    handles = [Line2D([], [], **line_style(i)) for i in range(len(labels))]
    figure.legend(handles, labels, loc="lower center", ncols=columns, frameon=False, handlelength=3)
    return figure


@styled
def render(figure: Figure, kind: Literal["png", "svg", "pdf"]) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=kind, dpi=130)
    return data.getvalue()


def save_for_print(figure: Figure, folder: Path, name: str) -> None:
    for kind in ("pdf", "svg"):
        with replacing(folder / f"{name}.{kind}") as draft:
            draft.write_bytes(render(figure, kind))


def line_style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number % len(DASHES)],
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 3.5,
        "linewidth": 1.3,
    }
