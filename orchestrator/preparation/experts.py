"""Makes each expert once, scores it, and keeps it in the run's folder."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ...agents.experts import EXPERTS
from ...agents.experts.neural import is_network, network_fits
from ...agents.experts.probe import Habits
from ...agents.experts.settings import ExpertSettings, Function, Learned, Made, Network, Optimal
from ...agents.experts.tiled import fits, from_table
from ...agents.students.base import StudentSettings
from ...environment.planning import plan
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Arrays
from ..execution.pairings import File
from ..experiment.fingerprints import content_of
from ..storage.artifacts import Stored
from ..storage.manifest import Score
from .context import RunContext
from .expert_learning import learned_expert
from .sampling import probe_expert, some_states
from .scoring import score_expert, score_random_play, scored_episodes, shortcoming

MAX_CORNERS = 25_000_000
PROBED_STATES = 7  # each is shown to a function up to three times


def obtain_expert(context: RunContext, settings: ExpertSettings) -> File:
    spec, code = EXPERTS.spec(settings), settings.users_code()
    if isinstance(settings, Function):  # known by its code, wherever that is kept
        key = context.key([code.name] if code else [], settings.function, settings.batched)
    else:
        loaded = isinstance(settings, Made | Network) and settings.load
        key = context.key([], content_of(loaded) if loaded else spec)
    if key not in context.experts:
        path = context.folder.path / "experts" / f"{spec.kind}-{key}.npz"
        stored = context.prepared(path, "expert") or _make(context, settings, path)
        file = _as_file(context, settings, stored, key, path)
        # An extended run has the scores that it would have had at once.
        if stored.about.get("episodes", 0) < scored_episodes(context.experiment):
            stored.about |= msgspec.to_builtins(score_expert(context, file))
            context.save(path, "expert", stored)
        unit = "steps" if getattr(settings, "steps", None) else "episodes"
        context.experts[key] = file, _judged(context, stored.about, unit)
    return context.experts[key][0]


def _make(context: RunContext, settings: ExpertSettings, path: Path) -> Stored:
    about: dict[str, Any] = {"kind": EXPERTS.spec(settings).kind}
    if isinstance(settings, Made) and settings.load:
        loaded = context.load(Path(settings.load), "expert")
        return Stored(loaded.arrays, {"kind": loaded.about.get("kind")})
    if isinstance(settings, Optimal):
        return Stored(_plan(context, settings), about)
    if isinstance(settings, Learned):
        return learned_expert(context, settings, path)
    assert isinstance(settings, Function | Network)
    if settings.users_code():
        context.progress.begin("Trying the expert")
        # Not as many as there are actions, or an answer with its axes swapped would fit.
        count = PROBED_STATES - (context.experiment.world.actions == PROBED_STATES)
        states, file = some_states(context, count), settings.file(context.experiment.folder)
        about["habits"] = probe_expert(context, file, states, for_habits=True)
    return Stored({}, about)


def _as_file(
    context: RunContext, settings: ExpertSettings, stored: Stored, key: str, path: Path
) -> File:
    """What teachers are sent. Only the experiment, never a stored file, names code to run."""
    if isinstance(settings, Function | Network):
        habits = msgspec.convert(stored.about.get("habits", {}), Habits)
        if code := settings.users_code():
            context.found_out(code._replace(isolated=habits.isolated, repeats=habits.repeats))
        isolated = bool(code and code.name in context.isolated)
        file = replace(
            settings.file(context.experiment.folder),
            isolated=isolated,
            uses_torch=habits.uses_torch,
            counters=habits.counters,
        )
        return File(key, file.arrays(), code.name if code else "")
    return checked_policy(context, stored, getattr(settings, "load", None) or path)


def saved_policy(context: RunContext, student: StudentSettings) -> File | None:
    if not (path := student.policy_file()):
        return None
    return checked_policy(context, context.load(Path(path), "expert"), path)


def checked_policy(context: RunContext, stored: Stored, source: str | Path) -> File:
    suits = network_fits if is_network(stored.arrays) else fits
    if not suits(stored.arrays, context.experiment.world):
        raise BadInput(f"{source} does not hold an expert for this task")
    if not all(np.isfinite(array).all() for array in stored.arrays.values()):
        raise BadInput(f"{source} holds an expert whose weights are not finite")
    return stored.file


def _judged(context: RunContext, about: dict[str, Any], unit: str) -> dict[str, Any]:
    """What run.json says of the expert. The user is warned of a poor one."""
    score, good = msgspec.convert(about, Score), context.experiment.task.good_reward()
    if why := shortcoming(score, score_random_play(context), good):
        remedy = f" More expert.{unit} or expert.learners may help." * (about["kind"] == "learned")
        context.progress.say(
            f"Warning: the {about['kind']} expert is poor. Its mean reward is {score.reward:.4g}, "
            f"{why}.{remedy}"
        )
    return {"kind": about["kind"], **msgspec.to_builtins(score), "poor": why is not None}


def _plan(context: RunContext, settings: Optimal) -> Arrays:
    world, model = context.experiment.world, context.experiment.task.at_first().model()
    if model is None:
        raise BadInput("an optimal expert needs a model, which this task lacks: use 'learned'")
    if (2 * (settings.segments + 1)) ** world.dimensions * world.actions > MAX_CORNERS:
        raise BadInput(
            f"expert.segments = {settings.segments} is too fine for {world.dimensions} dimensions: "
            f"the limit is {MAX_CORNERS:,} for grid points × actions × corners of a cell"
        )
    context.progress.begin("Planning the expert")
    return from_table(plan(model, world, settings.segments), world.dimensions, settings.segments)
