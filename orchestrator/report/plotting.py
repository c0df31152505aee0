"""How every figure looks: readable in grey and by colour-blind readers, and labels stay text."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..storage.atomic import replacing

SCREEN, PAGE = 9.0, 6.5  # widths, in inches like every length here
LETTERS_AN_INCH = 14

# Okabe and Ito's colours. Dashes and markers tell the lines apart without them.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)))
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.loc": "lower center",
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tutelage",
    "pdf.fonttype": 42,
}
styled = matplotlib.rc_context(STYLE)

Curves = Mapping[str, pl.DataFrame]
"""For each line's label, a frame of four columns: x, mean, low and high."""


class _StyledFigure(Figure):
    """Saved in our style by whoever saves it: journals refuse matplotlib's usual fonts."""

    savefig = styled(Figure.savefig)


def panels(
    titles: Sequence[str], across: int, size: tuple[float, float], footer: float = 0.0
) -> tuple[Figure, list[Axes]]:
    """A grid of axes. Margins are set in inches, which is far quicker than a layout engine."""
    letters = int((size[0] - 0.45) * LETTERS_AN_INCH)
    wrapped = [
        "\n".join(textwrap.fill(line, letters, max_lines=4) for line in title.splitlines())
        for title in titles
    ]
    more = 0.14 * max(title.count("\n") for title in wrapped)
    left, right, top, bottom = 0.65, 0.15, 0.3 + more, 0.45
    size, down = (size[0], size[1] + more), math.ceil(len(titles) / across)
    width, height = size[0] * across, size[1] * down + footer
    figure = _StyledFigure(figsize=(width, height))
    grid = figure.add_gridspec(
        down,
        across,
        left=left / width,
        right=1 - right / width,
        top=1 - top / height,
        bottom=(bottom + footer) / height,
        wspace=(left + right) / (size[0] - left - right),
        hspace=(top + bottom) / (size[1] - top - bottom),
    )
    return figure, [figure.add_subplot(grid[i], title=title) for i, title in enumerate(wrapped)]


def fit(count: int, width: float, narrowest: float) -> tuple[int, tuple[float, float]]:
    """How many panels go across so wide a figure, and the size of each."""
    across = max(min(int(width / narrowest), count), 1)
    return across, (width / across, min(1.1 + 0.42 * width / across, 4.2))


def curve_panels(
    curves: Mapping[str, Curves], x_label: str, y_label: str, width: float = PAGE
) -> Figure:
    """One panel for each title, with a label's line drawn alike in all of them."""
    labels = list(dict.fromkeys(label for lines in curves.values() for label in lines))
    letters = int(width * LETTERS_AN_INCH)
    legend = [textwrap.fill(label, letters - 9, max_lines=2) for label in labels]
    widths = [len(label) + 8 for label in labels]  # in letters, with its sample of the line
    columns = len(labels) if sum(widths) <= letters + 4 else max(letters // max(widths), 1)
    lines_down = math.ceil(len(labels) / columns) + "".join(legend).count("\n")
    layout = fit(len(curves), width, 3.1)
    figure, axes = panels(list(curves), *layout, footer=0.1 + 0.18 * lines_down)
    for panel, lines in zip(axes, curves.values(), strict=True):
        for label, frame in lines.items():
            x, mean, low, high = (column.to_numpy() for column in frame)
            style = line_style(labels.index(label))
            every = max(len(x) // 6, 1)
            first = labels.index(label) * every // len(labels)
            panel.plot(x, mean, markevery=(first, every), label=label, **style)
            panel.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        panel.set(xlabel=x_label, ylabel=y_label)
        if panel is not axes[0]:
            panel.sharey(axes[0])
    axes[0].autoscale()
    handles = [Line2D([], [], **line_style(i)) for i in range(len(labels))]
    figure.legend(handles, legend, ncols=columns, handlelength=3)
    return figure


def render(figure: Figure, kind: Literal["png", "svg", "pdf"]) -> bytes:
    data = io.BytesIO()
    with warnings.catch_warnings():
        if kind == "svg":  # its text is drawn by the viewer, who has more fonts
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(data, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else {})
    return data.getvalue()


def save_for_print(figure: Figure, folder: Path, name: str) -> None:
    for kind in ("pdf", "svg"):
        with replacing(folder / f"{name}.{kind}") as draft:
            draft.write_bytes(render(figure, kind))


def line_style(number: int) -> dict[str, Any]:
    colour = COLOURS[number % len(COLOURS)]
    return {
        "color": colour,
        "linestyle": DASHES[number % len(DASHES)],
        "marker": MARKERS[number % len(MARKERS)],
        "markerfacecolor": "white" if number % 2 else colour,
        "markersize": 4.5,
        "linewidth": 1.2,
    }
