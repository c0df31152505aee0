"""Runs the experiments behind the paper's figures, and writes one page on them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..experiment.experiment import Experiment
from ..experiment.parsing import read_keys
from ..report.figures import Picture
from ..report.page import write_page
from ..report.plotting import curve_panels, save_for_print, styled
from ..report.tables import TextTable
from ..results.finished_run import FinishedRun
from ..running import run
from ..storage.atomic import replacing
from ..storage.manifest import KEY
from .claims import MISTAKES, NEGLIGIBLE, Which, find, judge

EXPERIMENTS = Path(__file__).parent.parent / "experiments" / "paper"
NAMES = ("budget-50", "other-budgets", "max-update")

DIFFERENCES = "Differences in steps per episode, first minus second, so below 0 favours the first. "
RULE = (
    "“Better” holds if the 95% interval is below 0, and does not if the interval rules out a gain "
    f"of {NEGLIGIBLE:g}. “The same” and “needs no” hold if it rules out a gap of {NEGLIGIBLE:g}, "
    "and do not if it shows one. Anything else is unclear."
)
NO_VERDICTS = (
    "No claim is judged. The quick version has short sessions, a weak expert and barely trained "
    "teachers, so its differences say nothing about the paper. Run without --quick for verdicts."
)


def reproduce_paper(out: Path, quick: bool, printed: bool, workers: int | None) -> TextTable:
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
    if quick:  # its intervals are about a smaller experiment than the one that the claims are about
        verdicts = verdicts.with_columns(verdict=pl.lit("not judged"))
    with replacing(out / "claims.csv") as draft:
        verdicts.write_csv(draft, float_precision=2)
    table = _table(verdicts, DIFFERENCES + (NO_VERDICTS if quick else RULE))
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


def _table(verdicts: pl.DataFrame, caption: str) -> TextTable:
    rows = [
        [source, claim, verdict, f"{difference:+.1f}", f"{low:+.1f} to {high:+.1f}"]
        for source, claim, difference, low, high, verdict in verdicts.rows()
    ]
    headings = ["Where", "Claim", "Verdict", "Difference", "95% interval"]
    return TextTable("The paper's claims", caption, headings, rows, labels=3)


CAPTION = "Higher is better. Bands are 95% intervals; for the RL teacher, over its trainings."


@styled
def pictures(runs: Sequence[FinishedRun]) -> list[Picture]:
    curves = {run.folder: run.curves("reward") for run in runs}
    made = []
    for number, title, lines in _contents():
        drawn = {}
        for label, which in lines.items():
            run, condition = find(runs, which)
            label += "".join(f" ({name} {value:g})" for name, value in condition.tuned.items())
            own = curves[run.folder].filter(**condition.key)
            drawn[label] = own.drop(KEY)
        figure = curve_panels({title: drawn}, "Episode", "Reward")
        made.append(Picture(f"figure-{number}", f"Figure {number}", CAPTION, figure))
    return made


def _contents() -> Iterator[tuple[int, str, dict[str, Which]]]:
    stages = {"100": "sarsa after 100", "500": "sarsa after 500", "2,000": "sarsa after 2000"}
    teachers = {"no advice": "none"} | {
        f"after {sessions} sessions": name
        for sessions, name in (stages | {"8,000": "sarsa"}).items()
    }
    lines = {label: ("informed", name, 50) for label, name in teachers.items()}
    yield 2, "The RL teacher at stages of its training, budget 50", lines

    teachers = {"no advice": "none", "early": "early", MISTAKES: MISTAKES, "RL teacher": "sarsa"}
    for number, budget in ((3, 25), (4, 50), (5, 75), (6, 100)):
        lines = {label: ("informed", name, budget) for label, name in teachers.items()}
        yield number, f"The RL teacher and the heuristics, budget {budget}", lines

    for number, budget in ((7, 50), (8, 75)):
        lines = {
            f"{student}, {teacher}": (student, teacher, budget)
            for teacher in ("early", MISTAKES)
            for student in ("informed", "max-update", "forgetful max-update")
        }
        yield number, f"Max-update and informed exploration, budget {budget}", lines
