"""A table as LaTeX, for a paper that loads booktabs and graphicx. Labels stay text."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...protocol.errors import BadInput
from ...protocol.support.settings import suggestion
from ..storage.atomic import replacing
from ..storage.manifest import ConditionRecord
from .tables import TextTable

LETTERS_AN_INCH, BETWEEN_COLUMNS = 15, 2  # at 10 pt
NAMING = 3  # the columns of the student, the teacher and the budget
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_TEXT = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: "{" + sign + "}" for sign in "[*"}  # which would be read as options of `\\`
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "±": r"$\pm$", "\n": " "}
)


def narrowed(
    tables: Mapping[str, TextTable], conditions: Sequence[ConditionRecord], columns: Sequence[str]
) -> dict[str, TextTable]:
    """The rows of these conditions. A table that has some of these columns keeps no others."""
    known = dict.fromkeys(own.lower() for table in tables.values() for own in table.headings)
    chosen = [column.strip().lower() for column in columns]
    if unknown := [column for column in chosen if column not in known]:
        raise BadInput(f"no table has the column {unknown[0]!r}{suggestion(unknown[0], known)}")
    wanted = {(c.student, c.teacher, own) for c in conditions for own in (f"{c.budget:,}", "any")}

    def narrow(table: TextTable) -> TextTable:
        named = [n for n, heading in enumerate(table.headings) if heading.lower() in chosen]
        kept = sorted({*range(NAMING), *(named or range(len(table.headings)))})
        rows = [[row[n] for n in kept] for row in table.rows if tuple(row[:NAMING]) in wanted]
        return table._replace(headings=[table.headings[n] for n in kept], rows=rows)

    return {name: narrow(table) for name, table in tables.items()}


def save_as_latex(table: TextTable, path: Path, width: float) -> None:
    """If it would be wider than so many inches, each interval goes beneath its value."""
    cells = zip(table.headings, *table.rows, strict=True)
    letters = sum(max(map(len, column)) + BETWEEN_COLUMNS for column in cells)
    stacked = letters > width * LETTERS_AN_INCH
    lines = [
        f"% {' '.join(table.caption.split())}",
        _SHRINK_TO_FIT,
        *[r"\setlength{\tabcolsep}{4pt}%"] * stacked,
        rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (len(table.headings) - table.labels)}}}",
        r"\toprule",
        _line([_heading(own) if stacked else own.translate(_TEXT) for own in table.headings]),
        r"\midrule",
        *(_row(row[: table.labels], row[table.labels :], stacked) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")


def _heading(text: str) -> str:
    lines = textwrap.wrap(text, 9, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(rf"{own.translate(_TEXT)}\strut" for own in lines) + "}"


def _row(labels: Sequence[str], cells: Sequence[str], stacked: bool) -> str:
    names = [label.translate(_TEXT) for label in labels]
    values = [re.sub(r" [±[].*", "", cell) if stacked else cell for cell in cells]
    line = _line([*names, *map(_number, values)])
    if values == cells:
        return line
    intervals = (
        cell.removeprefix(value).strip() for cell, value in zip(cells, values, strict=True)
    )
    small = [own and rf"\scriptsize {_number(own)}" for own in intervals]
    return f"{line}[-2pt]\n{_line([''] * len(labels) + small)}[2pt]"


def _number(text: str) -> str:
    return text.translate(_TEXT).replace("-", "$-$")


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
