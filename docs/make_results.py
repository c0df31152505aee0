"""Runs the shipped experiments, and rewrites the tables and pictures that the docs take from them.

python docs/make_results.py FOLDER [PART...]

Runs are kept in FOLDER, so doing it again resumes. A table stands between `<!-- NAME -->` and
`<!-- end -->` in a page.
"""

import re
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from tutelage.orchestrator import Experiment, Results, experiments, load, run, watch
from tutelage.orchestrator.paper.reproduce import NAMES, pictures, reproduce_paper
from tutelage.orchestrator.report.plotting import render
from tutelage.orchestrator.report.tables import once_each, with_interval

DOCS = Path(__file__).parent
SHIPPED = Path(experiments.__file__).parent
HEURISTICS = ["early", "importance", "mistake-correcting"]
GYM = ["gym-mountain-car", "gym-acrobot", "gym-cliff-walking", "gym-taxi"]


def play(folder: Path, name: str) -> Results:
    return run(SHIPPED / f"{name}.toml", folder / Path(name).name, transport="fused")


def put(page: str, name: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [headings, ["---"] * len(headings), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    path, place = DOCS / page, rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    text, found = re.subn(place, table, path.read_text("utf-8"), count=1)
    assert found == 1, f"{page} has no place for {name}"
    path.write_text(text, "utf-8")


def paper(folder: Path) -> None:
    table = reproduce_paper(folder / "paper", quick=False, printed=False, workers=None)
    put("reproduction.md", "claims", table.headings, table.rows)
    for picture in pictures([load(folder / "paper" / name) for name in NAMES]):
        (DOCS / "images" / f"{picture.name}.png").write_bytes(render(picture.figure, "png"))


def teacher_settings(folder: Path) -> None:
    results = play(folder, "teacher-settings")
    rows = []
    for row in results.summary.filter(pl.col("teacher") != "none").iter_rows(named=True):
        own = results.episodes.filter(teacher=row["teacher"])
        each = own.group_by("training").agg(pl.col("steps").mean())["steps"].sort()
        listed = ", ".join(f"{steps:.0f}" for steps in each)
        rows.append([row["teacher"], with_interval(row, "steps"), listed])
    put("reproduction.md", "settings", ["Settings", "Steps per episode", "Each training"], rows)


def mountain_car(folder: Path) -> None:
    for name in ("mountain-car", "mountain-car-random-starts"):
        runs = [play(folder, f"leaderboard/{name}{part}") for part in ("", "-search")]
        board(name, pl.concat([r.summary for r in runs], how="diagonal_relaxed"), "steps")


def gym(folder: Path) -> None:
    rows = []
    for name in GYM:
        results = play(folder, f"leaderboard/{name}")
        board(name, results.summary, "reward")
        rows.append(regrets(results))
    headings = ["Task", "Budget", "Expert's reward", "The paper's best", "Regret"]
    put("leaderboard.md", "regret", [*headings, "Our best", "Regret", "Ratio"], rows)


def regrets(results: Results) -> list[object]:
    """The paper's best heuristic beside our best method, as reward lost against the expert."""
    score = results.record["experts"][0]
    expert, expert_reach = score["reward"], 1.96 * score["reward_sd"] / score["episodes"] ** 0.5
    reach = ((pl.col("reward") - pl.col("reward_low")) ** 2 + expert_reach**2).sqrt()
    ranked = results.summary.sort("reward", descending=True).with_columns(
        regret=expert - pl.col("reward"), regret_high=expert - pl.col("reward") + reach
    )
    theirs = ranked.filter(pl.col("teacher").is_in(HEURISTICS), student="informed").row(
        0, named=True
    )
    ours = ranked.filter(pl.col("student").str.starts_with("margin")).row(0, named=True)
    return [
        f"`{ours['task']}`",
        ours["budget"],
        f"{expert:.1f} ± {expert_reach:.1f}",
        theirs["teacher"],
        with_interval(theirs, "regret"),
        f"{ours['student']}, {ours['teacher']}",
        with_interval(ours, "regret"),
        f"{ours['regret'] / theirs['regret']:.2f}",
    ]


def board(name: str, summary: pl.DataFrame, measure: str) -> None:
    """Teachers by ways of using advice. In brackets, the student unaided."""
    students = summary["student"].unique(maintain_order=True).to_list()
    advised = summary.filter((pl.col("teacher") != "none") | (pl.col("budget") == pl.min("budget")))
    rows = []
    for (budget, teacher), own in advised.sort("budget", maintain_order=True).group_by(
        "budget", "teacher", maintain_order=True
    ):
        cells = {
            row["student"]: f"{with_interval(row, measure)} ({row[f'unaided_{measure}']:.0f})"
            for row in own.iter_rows(named=True)
        }
        shown = "any" if teacher == "none" else budget
        rows.append([shown, teacher, *(cells.get(student, "") for student in students)])
    put("leaderboard.md", name, ["Budget", "Teacher", *students], rows)


def bad_advice(folder: Path) -> None:
    summary = play(folder, "leaderboard/bad-advice").summary
    measures = ("steps", "late_steps", "unaided_steps")
    rows = [
        [row["student"], row["teacher"], *(with_interval(row, measure) for measure in measures)]
        for row in summary.iter_rows(named=True)
    ]
    headings = ["Student", "Teacher", "Steps per episode", "In the last 20", "Unaided"]
    put("leaderboard.md", "bad-advice", headings, rows)


def imitation(folder: Path) -> None:
    results = play(folder, "leaderboard/imitation")
    measures = ("steps", "unaided_steps", "late_steps", "late_score")
    rows = [
        [row["teacher"], "any" if row["any_budget"] else row["budget"]]
        + [with_interval(row, measure) for measure in measures]
        for row in once_each(results.summary, results).iter_rows(named=True)
    ]
    headings = ["Steps per episode", "Unaided", "In the last 20", "Score in the last fifth"]
    put("leaderboard.md", "imitation", ["Teacher", "Budget", *headings], rows)
    watch(results.folder, DOCS / "images/film.gif", episode=0, teacher="regret noise=0", budget=10)


def demonstration(folder: Path) -> None:
    figure = play(folder, "demonstration").figures(9, budget=25)["learning"]
    (DOCS / "images" / "demonstration.png").write_bytes(render(figure, "png"))


def tutorial(folder: Path) -> None:
    (text,) = re.findall(r"(?s)```toml\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"))
    figure = run(Experiment(**tomllib.loads(text)), folder / "tutorial").figures(6.5)["budgets"]
    (DOCS / "images" / "tutorial.png").write_bytes(render(figure, "png"))


if __name__ == "__main__":
    parts = paper, teacher_settings, mountain_car, gym, bad_advice, imitation, demonstration
    for part in (*parts, tutorial):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(Path(sys.argv[1]))
