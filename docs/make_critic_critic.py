"""Makes the tables and pictures of critic-critic.md: python docs/make_critic_critic.py RUNS

The runs are kept in the folder RUNS, so a second call only draws.
"""

import io
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.patches import Circle
from PIL import Image

from tutelage.agents.experts.function import FunctionFile
from tutelage.agents.students import make_student
from tutelage.agents.teachers import make_teacher
from tutelage.environment.play_batch import play_batch
from tutelage.environment.tasks import flyer
from tutelage.orchestrator import Experiment, experiments, run
from tutelage.orchestrator.execution.pairings import (
    File,
    Pairing,
    PreparedTeacher,
    SessionConfig,
    SessionRef,
)
from tutelage.orchestrator.report import plotting
from tutelage.orchestrator.results.statistics import estimate

DOCS, SHIPPED = Path(__file__).parent, Path(experiments.__file__).parent
CAR = ("task.kind=mountain-car", "teacher.0.noise=0.3333")
ANYWHERE = ("task.change=new-starts", "task.change_at=0")
COLUMNS = {  # heading: student, and whether it has examples
    "Critic-critic": ("critic-critic", True),
    "Printed form": ("printed", True),
    "Coarse, frozen": ("coarse, frozen", True),
    "Coarse, learning": ("coarse, learning", True),
    "No examples": ("critic-critic", False),
}
OWN_EARLY, OWN_LATE = pl.col("own_episode") < 10, pl.col("own_episode").is_between(50, 59)
CHANGED_EARLY, CHANGED_LATE = pl.col("episode").is_between(30, 39), pl.col("episode") >= 70


def shipped(name, *assignments):
    return Experiment.from_file(SHIPPED / f"critic-critic{name}.toml", assignments)


@cache
def results_of(name, *assignments):
    out = Path(sys.argv[1], "_".join([f"critic-critic{name}", *assignments]))
    return run(
        shipped(name, *assignments), out, workers=1, lanes=640, transport="direct", report=False
    )


def cost(episodes):
    """The mean, its 95% interval over sessions, and the share of successes if some failed."""
    costs = episodes.lazy().with_columns(cost=-pl.col("reward"), unit="session")
    mean = estimate(costs, ["task"], ["cost"]).row(0, named=True)
    successes = episodes["success"].mean()
    share = f" ({np.floor(successes * 100 + 1e-9):.0f}%)" if successes < 1 else ""
    return f"{mean['cost']:.0f} ±{mean['cost_high'] - mean['cost']:.0f}{share}"


def compared(label, results, teacher, early, late):
    led = results.episodes.filter(pl.col("advice") > 0, student="critic-critic", teacher=teacher)
    cells = [label, cost(led)]
    for student, guided in COLUMNS.values():
        own = results.own_episodes.filter(student=student, teacher=teacher if guided else "none")
        cells.append(f"{cost(own.filter(early))}<br>**{cost(own.filter(late))}**")
    return cells


def after_change(label, *assignments):
    results = results_of("-changes", *assignments)
    return compared(label, results, "mediocre", CHANGED_EARLY, CHANGED_LATE)


def by_examples(label, student, *assignments):
    own = results_of("-examples", *assignments).own_episodes.filter(OWN_EARLY, student=student)
    return [label, *map(cost, own.partition_by("teacher_episodes"))]


def tables():
    heading = ["", "Led episodes", *COLUMNS]
    yield "guidance", heading, [
        compared(f"{task}, {teacher}", results_of(name), teacher, OWN_EARLY, OWN_LATE)
        for task, name, poor in (("Car", "-car", "very noisy"), ("Flyer", "", "detour"))
        for teacher in ("mediocre", poor, "noiseless")
    ]  # fmt: skip
    yield "adapting", heading, [
        after_change("Flyer, pillar"),
        *[after_change(f"Flyer, {c}", f"task.change={c}") for c in ("wall", "wind")],
        *[after_change(f"Car, {c}", *CAR, f"task.change={c}") for c in ("wind", "weak-engine")],
    ]  # fmt: skip
    yield "generalising", heading, [
        after_change("Car", *CAR, "task.change=new-starts"),
        after_change("Flyer", "task.change=new-starts"),
        after_change("Flyer, examples start anywhere too", *ANYWHERE),
    ]  # fmt: skip
    counts = results_of("-examples").episodes["teacher_episodes"].unique(maintain_order=True)
    yield "examples", ["Led episodes", *(f"{count:.0f}" for count in counts)], [
        by_examples(f"{task}: {student}", student, *assignments)
        for task, assignments in (("Car", CAR), ("Flyer", ()), ("Flyer, any start", ANYWHERE))
        for student in ("critic-critic", "coarse, frozen")
    ]  # fmt: skip


def write_tables():
    page = DOCS / "critic-critic.md"
    text = page.read_text()
    for name, heading, rows in tables():
        lines = "".join(
            f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows]
        )
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{lines}", text)
    page.write_text(text)


class Followed:
    """A student of one lane, with a record of where it went in each episode."""

    def __init__(self, begin):
        self.student, self.keep = make_student(begin)
        self.role, self.paths = self, []

    def announce(self, observations, announcements):
        self.extend_path(observations[0])
        self.student.announce(observations, announcements)

    def follow(self, observations, advice, steps):
        self.student.follow(observations, advice, steps)

    def act(self, observations, steps):
        self.extend_path(observations[0])
        self.student.act(observations, steps)

    def extend_path(self, seen):
        if seen.step == 0:
            self.paths.append([])
        self.paths[-1].append(seen.state[:2].copy())


def first_session(experiment, teacher):
    """Play session 0 of the full student again, as the tables have it."""
    condition = next(c for c in experiment.conditions if c.teacher.name == teacher)
    pilot = condition.members[0].expert
    expert = File("pilot", FunctionFile(pilot.function, pilot.folder, pilot.batched).arrays())
    prepared = PreparedTeacher(condition.teacher, condition.budget, {"expert": expert})
    config = SessionConfig(
        experiment.task, experiment.keys.episodes, 0, "results", keep_student=True
    )
    batch = config.batch([SessionRef(Pairing(condition.student, (prepared,)), 0)])
    built = []

    def build(begin):
        built.append(Followed(begin))
        return built[0]

    list(play_batch(batch, build, [make_teacher], fused=False))
    return built[0]


def draw_ground(axes, pillar):
    axes.add_patch(Circle(flyer.TARGET, flyer.TARGET_RADIUS, fill=False, zorder=3))
    axes.plot(*flyer.START[:2], "ko", markersize=4)
    if pillar:
        axes.add_patch(Circle(flyer.PILLAR, flyer.PILLAR_RADIUS, fill=False, hatch="///", zorder=3))
    axes.set(xlim=(-0.2, 10.2), ylim=(-0.2, 10.2), xlabel="x", ylabel="y", aspect="equal")


@plotting.styled
def trajectories(sessions):
    figure, panels = plotting.panels(list(sessions), 3, (3.3, 3.4), footer=0.3)
    for axes, (title, session) in zip(panels, sessions.items(), strict=True):
        groups = [("Led (episodes 0 to 19)", 0, 20, "0.75"), ("Last five", 75, 80, "#0072B2")]
        if "pillar" in title:
            groups.insert(1, ("First five with the pillar", 30, 35, "#E69F00"))
        for label, first, end, colour in groups:
            for path in session.paths[first:end]:
                axes.plot(*np.transpose(path), color=colour, linewidth=0.9)
            axes.plot([], color=colour, label=label)
        draw_ground(axes, "pillar" in title)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=3, frameon=False)
    return figure


@plotting.styled
def confidence_maps(sessions):
    figure, panels = plotting.panels(list(sessions), 3, (3.3, 3.4), footer=0.7)
    edges = np.arange(-0.125, 10.2, 0.25)
    for axes, (title, session) in zip(panels, sessions.items(), strict=True):
        kept = session.keep()
        places = kept["cell_centres"][:, :2].T
        total = np.histogram2d(*places, edges, weights=kept["confidences"])[0]
        reached = np.ma.masked_equal(np.histogram2d(*places, edges)[0], 0)
        axes.set_facecolor("0.85")
        mesh = axes.pcolormesh(edges, edges, (total / reached).T, cmap="RdBu", vmin=0.3, vmax=0.7)
        draw_ground(axes, "pillar" in title)
    bar = figure.add_axes((0.3, 0.12, 0.4, 0.03))
    label = "Mean confidence of the cells reached at each place (grey: none)"
    figure.colorbar(mesh, bar, orientation="horizontal", extend="both", label=label)
    return figure


@plotting.styled
def adapting():
    episodes = results_of("-changes").episodes.with_columns(cost=-pl.col("reward"), unit="session")
    curves = {}
    for label, (student, guided) in COLUMNS.items():
        own = episodes.filter(student=student, teacher="mediocre" if guided else "none")
        curves[label] = estimate(own.lazy(), ["episode"], ["cost"])
    title = "Flyer: episodes 0 to 19 are led, and the pillar appears at 30"
    return plotting.curve_panels({title: curves}, "Episode", "Energy used")


def write_pictures():
    sessions = {
        "Mediocre examples": first_session(shipped(""), "mediocre"),
        "Examples with a detour": first_session(shipped(""), "detour"),
        "Mediocre examples, then a pillar": first_session(shipped("-changes"), "mediocre"),
    }
    figures = {
        "trajectories": trajectories(sessions),
        "confidence": confidence_maps(sessions),
        "pillar": adapting(),
    }
    for name, figure in figures.items():
        picture = Image.open(io.BytesIO(plotting.render(figure, "png"))).convert("RGB")
        picture.quantize(128).save(DOCS / "images" / f"critic-critic-{name}.png", optimize=True)


if __name__ == "__main__":
    write_tables()
    write_pictures()
