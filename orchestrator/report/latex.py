"""A table as LaTeX, for a paper that loads the package booktabs. Labels stay text."""

from collections.abc import Sequence
from pathlib import Path

from ..storage.atomic import replacing
from .tables import TextTable

_TEXT = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: "{" + sign + "}" for sign in "[*"}  # which would be read as options of `\\`
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "±": r"$\pm$", "\n": " "}
)


def save_as_latex(table: TextTable, path: Path) -> None:
    def line(cells: Sequence[str]) -> str:
        text = [cell.translate(_TEXT) for cell in cells]
        numbers = [cell.replace("-", "$-$") for cell in text[table.labels :]]
        return " & ".join(text[: table.labels] + numbers) + r" \\"

    columns = "l" * table.labels + "r" * (len(table.headings) - table.labels)
    lines = [
        f"% {' '.join(table.caption.split())}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(heading.translate(_TEXT) for heading in table.headings) + r" \\",
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")
