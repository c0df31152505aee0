"""The paper's Figures 2 to 8."""

from collections.abc import Iterator, Sequence

from ..report.drawing import curve_panels, styled
from ..report.pictures import Picture
from ..results.loading import Results
from ..results.tables import KEY
from .claims import MISTAKES, Which, find

CAPTION = "Higher is better. Bands are 95% intervals; for the RL teacher, over its trainings."


@styled
def pictures(runs: Sequence[Results]) -> list[Picture]:
    curves = {run.folder: run.curves("reward") for run in runs}
    made = []
    for number, title, lines in _contents():
        drawn = {}
        for label, which in lines.items():
            run, condition = find(runs, which)
            label += "".join(f" ({name} {value:g})" for name, value in condition["tuned"].items())
            own = curves[run.folder].filter(**{key: condition[key] for key in KEY})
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
