"""The progress bar: one stage at a time, counted in episodes or in steps."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec

from rich import progress as bars
from rich.console import Console


class ProgressBar:
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._task = display.add_task("Starting", total=None)

    def begin(self, stage: str, total: int | None = None, done: int = 0) -> None:
        previous, self._task = self._task, self._display.add_task(stage, True, total, done)
        self._display.remove_task(previous)

    def advance(self, played: int) -> None:
        self._display.advance(self._task, played)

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
        yield ProgressBar(display)
