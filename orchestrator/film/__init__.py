"""`tutelage watch`: plays an episode of a run again, and films it beside the unadvised student."""

import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from ...protocol.errors import BadInput
from ..experiment.experiment import Experiment
from ..loading import Results, load
from ..report.tables import headline_of
from ..storage.manifest import ConditionRecord
from .drawing import check_format, frames_of, write_film
from .replaying import experiment_of, play_again


def watch(
    folder: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    session: int = 0,
    episode: int | None = None,
    experiment: Experiment | str | PathLike[str] | None = None,
    assignments: Iterable[str] = (),
    **only: object,
) -> Path:
    """Write a GIF or an MP4, and return its path. Choose a condition as in `teacher="early"`.

    By default it shows the best advised condition, in the episode that had the most advice. A run
    that used code of yours needs its `experiment`, since a run's folder never names code to run.
    """
    results = load(folder)
    path = Path(out).expanduser() if out else results.folder / "film.gif"
    check_format(path)
    condition = _best_of(results, results.conditions_with(only))
    episodes = results.scan("episodes").filter(**condition.key, session=session).collect()
    if not len(episodes):
        last = results.manifest.experiment["sessions"] - 1
        raise BadInput(f"there is no session {session}: they run from 0 to {last}")
    if episode is None:
        episode = episodes["advice"].arg_max() or 0
    if not 0 <= episode < len(episodes):
        raise BadInput(f"there is no episode {episode}: they run from 0 to {len(episodes) - 1}")
    made = experiment_of(results, experiment, assignments)
    takes = play_again(results, made, condition, session, episodes.row(episode, named=True))
    title = f"{condition.task}, episode {episode}"
    write_film(frames_of(takes, title, made.task.action_names()), path)
    return path


def _best_of(results: Results, conditions: list[ConditionRecord]) -> ConditionRecord:
    measure, sign = headline_of(results)

    def rank(condition: ConditionRecord) -> tuple[bool, float]:
        advice, value = results.summary.filter(**condition.key).select("advice", measure).row(0)
        return advice > 0, -math.inf if value is None else sign * value

    return max(conditions, key=rank)
