"""Tables in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..results.loading import Results
from .table import summary_table


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int, caption: str = ""
) -> None:
    """The first `labels` columns are text, and the rest are numbers."""
    columns = [
        Column(heading, justify="left" if i < labels else "right", overflow="fold")
        for i, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe gets each row on one line
    console.print(table)
    console.print(Text(caption))


def print_summary(results: Results) -> None:
    sessions = results.record["experiment"]["sessions"]
    caption = f"Means of {sessions:,} sessions, with 95% intervals."
    print_table(*summary_table(results.summary), labels=2, caption=caption)
    rows = zip(results.record["conditions"], results.summary["advice"], strict=True)
    for condition, spent in rows:
        if condition["budget"] and not spent and condition["kind"] != "none":
            settings = "".join(f" Its {k} was {v:g}." for k, v in condition["tuned"].items())
            label = "{teacher} gave {student} no advice at budget {budget}.".format(**condition)
            Console().print(Text(label + settings), soft_wrap=True)
