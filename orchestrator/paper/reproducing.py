"""Runs the experiments behind the paper's figures, and writes one page on them."""

from pathlib import Path
from typing import Any

import polars as pl

from ..experiment import Experiment
from ..experiment_file import read_keys
from ..report.drawing import save_for_print
from ..report.page import write_page
from ..report.table import Table
from ..results.writing import replacing
from ..running import run
from .claims import NEGLIGIBLE, judge
from .figures import pictures

EXPERIMENTS = Path(__file__).parent.parent / "experiments" / "paper"
NAMES = ("budget-50", "other-budgets", "max-update")

RULE = (
    "Differences in steps per episode, first minus second, so below 0 favours the first. "
    "“Better” holds if the 95% interval is below 0, and does not if the interval rules out a gain "
    f"of {NEGLIGIBLE:g}. “The same” and “needs no” hold if it rules out a gap of {NEGLIGIBLE:g}, "
    "and do not if it shows one. Anything else is unclear."
)
QUICK = " This is the quick version: its teachers are barely trained, so its verdicts mean little."


def reproduce(out: Path, quick: bool, printed: bool, workers: int | None) -> Table:
    """Each experiment has a folder in `out`, so an interrupted reproduction resumes."""
    runs = [
        run(
            _experiment(name, quick, printed),
            out / name,
            workers=workers,
            transport="fused" if quick else "zmq",
            report=not quick,
        )
        for name in NAMES
    ]
    verdicts = judge(runs)
    with replacing(out / "claims.csv") as draft:
        verdicts.write_csv(draft, float_precision=2)
    table = _table(verdicts, RULE + QUICK * quick)
    records = {name: result.record for name, result in zip(NAMES, runs, strict=True)}
    title = "Zimmer, Viappiani and Weng (2014), reproduced"
    drawn = pictures(runs)
    write_page(out / "report.html", title, [table], drawn, records)
    for picture in drawn:
        save_for_print(picture.figure, out / "figures", picture.name)
    return table


def _experiment(name: str, quick: bool, printed: bool) -> Experiment:
    keys: dict[str, Any] = read_keys(EXPERIMENTS / f"{name}.toml")
    learners = [teacher for teacher in keys["teacher"] if teacher["kind"] == "sarsa"]
    if printed:
        keys["task"] = "mountain-car-printed"
        for teacher in learners:
            teacher["preset"] = "printed"
    if quick:
        expert = {"kind": "learned", "learners": 4, "episodes": 500}
        keys |= {"sessions": 6, "episodes": 30, "tuning_sessions": 1, "expert": expert}
        for teacher in learners:
            teacher |= {
                "trainings": 2,
                "training_sessions": teacher["training_sessions"] // 500 + 1,
            }
    return Experiment(**keys)


def _table(verdicts: pl.DataFrame, caption: str) -> Table:
    rows = [
        [source, claim, verdict, f"{difference:+.1f}", f"{low:+.1f} to {high:+.1f}"]
        for source, claim, difference, low, high, verdict in verdicts.rows()
    ]
    headings = ["Where", "Claim", "Verdict", "Difference", "95% interval"]
    return Table("The paper's claims", caption, headings, rows, labels=3)
