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
from matplotlib.text import Text

from ..storage.atomic import replacing
from .fonts import USUAL, fonts_for, width_in_letters

SCREEN, PAGE = 9.0, 6.5  # widths, in inches like every length here
TALLEST = 7.5  # for panels that can share their axes, so that a page has room for a caption
LETTERS_AN_INCH = 14
LEVELS = {"expert": (0, (5, 2)), "random play": (0, (1, 2))}  # their dashes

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

    @styled
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `fonts_for` says it
            for text in self.findobj(Text) if options.get("format") != "svg" else ():
                if not text.get_text().isascii() and (fonts := fonts_for(text.get_text())):
                    text.set_fontfamily([USUAL, *(font.name for font in fonts)])
            super().savefig(*arguments, **options)


def panels(
    titles: Sequence[str],
    across: int,
    size: tuple[float, float],
    footer: float = 0.0,
    shared: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A grid of axes. Margins are set in inches, which is far quicker than a layout engine.

    Where the axes are `shared`, only the outer ones have room for labels.
    """
    left, right, bottom, width = 0.72, 0.2, 0.45, size[0] * across
    gap = 0.25 if shared else left + right
    inside = (width - left - right - gap * (across - 1)) / across
    letters = int((inside + (0.1 if shared else 0.3)) * LETTERS_AN_INCH)
    wrapped = ["\n".join(_wrapped(line, letters, 4) for line in own.splitlines()) for own in titles]
    top = 0.3 + 0.14 * max(title.count("\n") for title in wrapped)
    down, tall, between = math.ceil(len(titles) / across), size[1] - 0.75, top + bottom
    between -= 0.2 * shared
    height = top + tall * down + between * (down - 1) + bottom + footer
    figure = _StyledFigure(figsize=(width, height))
    grid = figure.add_gridspec(
        down,
        across,
        left=left / width,
        right=1 - right / width,
        top=1 - top / height,
        bottom=(bottom + footer) / height,
        wspace=gap / inside,
        hspace=between / tall,
    )
    return figure, [figure.add_subplot(grid[i], title=title) for i, title in enumerate(wrapped)]


def _wrapped(text: str, letters: int, lines: int) -> str:
    fitting = letters * len(text) // max(width_in_letters(text), 1)
    return textwrap.fill(text, max(fitting, 6), max_lines=lines, placeholder="…")


def fit(count: int, width: float, narrowest: float) -> tuple[int, tuple[float, float]]:
    """How many panels go across so wide a figure, and the size of each."""
    across = max(min(int(width / narrowest), count), 1)
    return across, (width / across, min(1.15 + 0.42 * width / across, 4.2))


def curve_panels(
    curves: Mapping[str, Curves],
    x_label: str,
    y_label: str,
    width: float = PAGE,
    levels: Mapping[str, Mapping[str, float]] = {},
    alike: bool = True,
) -> Figure:
    """One panel for each title, with a label's line drawn alike in all of them.

    `levels` has the heights of each panel's `LEVELS`. Panels that are `alike` share their y axis.
    """
    labels = list(dict.fromkeys(label for lines in curves.values() for label in lines))
    marked = [name for name in LEVELS if any(name in own for own in levels.values())]
    letters = int(width * LETTERS_AN_INCH)
    legend = [_wrapped(label, letters - 9, 2) for label in (*labels, *marked)]
    widths = [width_in_letters(label) + 8 for label in legend]  # with its sample of the line
    columns = len(legend) if sum(widths) <= letters else max(letters // max(widths), 1)
    lines_down = math.ceil(len(legend) / columns) + "".join(legend).count("\n")
    across, size = fit(len(curves), width, 3.1)
    while alike and math.ceil(len(curves) / across) * size[1] > TALLEST and size[0] > 2.2:
        across, size = fit(len(curves), width, width / (across + 1) - 1e-9)
    figure, axes = panels(list(curves), across, size, 0.1 + 0.18 * lines_down, alike)

    for number, (panel, (title, lines)) in enumerate(zip(axes, curves.items(), strict=True)):
        for label, frame in lines.items():
            x, mean, low, high = (column.to_numpy() for column in frame)
            style = line_style(labels.index(label))
            every = max(len(x) // 6, 1)
            first = labels.index(label) * every // len(labels)
            panel.plot(x, mean, markevery=(first, every), label=label, **style)
            panel.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        for name, level in levels.get(title, {}).items():
            panel.hlines(level, 0, 1, transform=panel.get_yaxis_transform(), **_level_style(name))
            panel.update_datalim([(0, level)], updatex=False)
        lowest, leftmost = number + across >= len(axes), number % across == 0
        panel.set(xlabel=x_label * (lowest or not alike), ylabel=y_label * (leftmost or not alike))
        panel.tick_params(labelleft=leftmost or not alike)
        panel.locator_params(axis="x", nbins=5 if size[0] > 2.2 else 3, integer=True)
        panel.xaxis.set_major_formatter(short_number)
        if alike and number:
            panel.sharey(axes[0])
        panel.yaxis.set_major_formatter(short_number)
        panel.autoscale()
    handles = [Line2D([], [], **line_style(i)) for i in range(len(labels))]
    handles += [Line2D([], [], **_level_style(name)) for name in marked]
    figure.legend(handles, legend, ncols=columns, handlelength=3)
    return figure


def short_number(value: float, _: object = None) -> str:
    """A tick's label, of at most six letters."""
    size, unit = next(
        ((s, u) for s, u in ((1e6, "M"), (1e3, "k")) if abs(value) >= 10 * s), (1, "")
    )
    return f"{round(value, 12) / size:.4g}{unit}".replace("-", "−")


def _level_style(name: str) -> dict[str, Any]:
    return {"color": "0.45", "linewidth": 0.9, "linestyle": LEVELS[name], "zorder": 1}


def render(figure: Figure, kind: Literal["png", "svg", "pdf"]) -> bytes:
    data = io.BytesIO()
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
