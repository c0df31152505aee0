"""Learns an expert: the best of several students that learn without advice."""

import math
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...agents.experts import policy_in
from ...agents.experts.settings import Learned
from ...agents.students import STUDENTS
from ...agents.students.base import StudentSettings
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Arrays
from ...protocol.support.file_watch import TASK_CODE
from ...protocol.support.release import RELEASE
from ..execution.outcome import Outcome
from ..execution.pairings import first_sessions
from ..experiment.experiment import Experiment
from ..experiment.fingerprints import fingerprint
from ..storage.artifacts import Stored
from .context import RunContext
from .sampling import unadvised

TRIALS = 20  # episodes on which learners are compared
CHECKS = 20  # evaluations of a learner that may stop early
EPISODES_FOR_A_CHECK = 5 * TRIALS  # with tiles, whose evaluations cost as much as their training


class LearningPlan(NamedTuple):
    student: StudentSettings
    length: int  # of its session
    checks: int  # its evaluations
    enough: float | None  # the mean reward of one at which it stops


def learned_expert(context: RunContext, settings: Learned, path: Path) -> Stored:
    """For `path` in this run. It is copied if a run beside this one has learned the very same."""
    if origin := _origin(context, settings):
        for other in context.folder.path.parent.glob(f"*/{path.parent.name}/{path.name}"):
            with suppress(BadInput, OSError):
                stored = context.load(other, "expert")
                if stored.about.get("origin") == origin and other.stat().st_uid == os.getuid():
                    context.progress.say(f"The expert is copied from {other.parents[1]}.")
                    return Stored(stored.arrays, {"kind": "learned", "origin": origin})
    arrays = _learn(context, settings)
    return Stored(arrays, {"kind": "learned", "origin": _origin(context, settings)})


def _origin(context: RunContext, settings: Learned) -> str | None:
    """A digest of all that the expert depends on. Users' own code may depend on anything."""
    experiment, manifest = context.experiment, context.folder.manifest
    task = manifest.code.get(TASK_CODE)
    if task is None or task.files or context.folder.inputs.outputs or context.isolated:
        return None
    plan = learning_plan(experiment, settings)
    inputs = manifest.identity["task"], experiment.keys.seed
    return fingerprint(RELEASE, manifest.libraries, inputs, STUDENTS.spec(plan.student), plan[1:])


def _learn(context: RunContext, settings: Learned) -> Arrays:
    student, length, checks, enough = learning_plan(context.experiment, settings)
    context.progress.begin("Learning the expert", settings.learners * length)
    config = context.expert_config(
        "expert",
        length,
        in_steps=bool(settings.steps),
        evaluate_every=length // checks,
        evaluation_episodes=TRIALS,
        enough=enough,
        keep_student=True,
    )
    best: dict[tuple[float, int], Arrays] = {}

    def take(found: dict[tuple[float, int], Arrays]) -> None:
        best.update(found)
        if len(best) > 1:
            del best[min(best)]

    sets = first_sessions(unadvised(context, student), settings.learners)
    context.engine.play(
        config, sets, context.long, partial(_best_learner, bool(student.keeping_best())), take
    )
    if max(best)[0] == -math.inf:
        step_size = "alpha" if student.compiled else "learning_rate"
        raise BadInput(
            f"the values of every learner of the expert blew up: lower expert.student.{step_size}"
        )
    return best[max(best)]


def learning_plan(experiment: Experiment, settings: Learned) -> LearningPlan:
    """Tiles go on improving after a task is solved, so they stop there only if that is dear."""
    student = experiment.beginner(settings.student, "expert.student")
    student.check_fits(experiment.world)
    if not student.can_be_saved:
        raise BadInput("expert.student must be of the kind sarsa, q-learning or dqn")
    length, task = settings.steps or settings.episodes, experiment.task
    if best := student.keeping_best():
        return LearningPlan(best, length, min(CHECKS, length), task.good_reward())
    if task.good_reward() is None or not task.good_episodes_are_long():
        return LearningPlan(student, length, 1, None)
    episodes = length // experiment.world.step_cap if settings.steps else length
    checks = min(max(episodes // EPISODES_FOR_A_CHECK, 1), CHECKS)
    return LearningPlan(student, length, checks, task.good_reward())


def _best_learner(keeps_best: bool, outcome: Outcome) -> dict[tuple[float, int], Arrays]:
    """What it learned, by its rank: that policy's evaluation, and then the lower session."""
    scores, trials = np.full(len(outcome.whole().lanes), -math.inf), outcome.evaluations
    means = trials["reward"].reshape(-1, TRIALS).mean(1)
    for lane, mean in zip(trials["lane"][::TRIALS], means, strict=True):
        scores[lane] = max(scores[lane], mean) if keeps_best else mean
    scores[outcome.episodes["lane"][outcome.episodes["diverged"] == 1]] = -math.inf
    assert outcome.done is not None
    top = int(scores.argmax())
    return {(scores[top], -outcome.lanes[top, 1]): policy_in(outcome.done.student, top)}
