"""The progress bar: one stage at a time, counted in episodes or in steps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec

from rich import progress as bars
from rich.console import Console

LINE_EVERY = 300.0  # seconds, where no bar can be shown, so that a log does not look stuck


class ProgressBar:
    def __init__(self, display: bars.Progress, in_lines: bool = False) -> None:
        self._display = display
        self._task = display.add_task("Starting", total=None)
        self._next_line = time.monotonic() + LINE_EVERY if in_lines else math.inf

    def begin(self, stage: str, total: int | None = None, done: int = 0) -> None:
        previous, self._task = self._task, self._display.add_task(stage, True, total, done)
        self._display.remove_task(previous)

    def advance(self, played: int) -> None:
        self._display.advance(self._task, played)
        if time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LINE_EVERY
            stage = self._display.tasks[-1]
            self.say(f"{stage.description}: {stage.percentage:.0f}%")

    def say(self, text: str) -> None:
        """Tell the user, even when no bar is shown."""
        self._display.console.print(text, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def show_progress(visible: bool) -> Iterator[ProgressBar]:
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    can_show = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    hidden = not (visible and can_show)
    display = bars.Progress(
        *columns, console=console, transient=True, disable=hidden, refresh_per_second=4
    )
    with nullcontext() if hidden else display:  # rich 13 ends even a hidden bar with an empty line
        yield ProgressBar(display, in_lines=visible and hidden)
