"""Makes experts, scores them, and samples what they do before they teach."""

import math
import statistics
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.experts import EXPERTS, no_expert, open_expert
from ...agents.experts.function import describe_function
from ...agents.experts.settings import ExpertSettings, Function, Learned, Made, Optimal
from ...agents.experts.tiled import fits, from_table
from ...agents.students.base import StudentSettings
from ...agents.students.random import Random as RandomStudent
from ...agents.teachers.ad_hoc import count_visits
from ...agents.teachers.base import TeacherSettings
from ...agents.teachers.early import Early, Silent
from ...agents.teachers.random import Random
from ...environment.planning import plan
from ...protocol import rows
from ...protocol.errors import BadInput
from ...protocol.specs import World
from ...protocol.support.arrays import Array, Arrays
from ..execution.batching import Packing
from ..execution.outcome import Outcome
from ..execution.sessions import File, Pairing, PreparedTeacher, SessionRef, first_sessions
from ..experiment.fingerprints import expert_digests, fingerprint
from ..storage.artifacts import Stored
from .context import RunContext

SHORT = Packing(short=True)
MAX_CORNERS = 25_000_000
SCORED_EPISODES = 200
TRIALS = 20  # episodes on which learners are compared


def obtain_expert(context: RunContext, settings: ExpertSettings) -> File:
    """The expert from the run's folder, where it is put the first time."""
    spec = EXPERTS.spec(settings)
    key = fingerprint(spec)
    if isinstance(settings, Function):  # known by its code, wherever that is kept
        code = expert_digests(settings, context.experiment.folder)
        key = fingerprint(settings.function, settings.batched, sorted(code.values()))
    path = context.folder.path / "experts" / f"{spec.kind}-{key}.npz"
    if path.name not in context.experts:
        if not path.exists():
            stored = _make(context, settings)
            stored.about |= _score(context, stored.file)
            context.save(path, "expert", stored)
        context.experts[path.name] = _load(context, path, settings)
        _warn_if_poor(context, context.experts[path.name].about)
    file = context.experts[path.name].file
    return file._replace(key=key) if isinstance(settings, Function) else file


def _warn_if_poor(context: RunContext, score: dict[str, Any]) -> None:
    good = context.experiment.task.good_reward()
    score["poor"] = score["success"] < 0.9 or score["reward"] < good - abs(good) / 10
    if score["poor"]:
        target = f", where {good:g} counts as solved" if math.isfinite(good) else ""
        remedy = " More expert.episodes or expert.learners may help." * (score["kind"] == "learned")
        context.progress.say(
            f"Warning: the {score['kind']} expert is poor. It succeeds in {score['success']:.0%} "
            f"of its episodes, for a mean reward of {score['reward']:.4g}{target}.{remedy}"
        )


def _make(context: RunContext, settings: ExpertSettings) -> Stored:
    if isinstance(settings, Made) and settings.load:
        return _load(context, Path(settings.load), settings)
    if isinstance(settings, Function):
        arrays = describe_function(settings.function, settings.folder, settings.batched)
    elif isinstance(settings, Optimal):
        arrays = _plan(context, settings)
    else:
        assert isinstance(settings, Learned)
        arrays = _learn(context, settings)
    return Stored(arrays, {"kind": EXPERTS.spec(settings).kind})


def _load(context: RunContext, path: Path, settings: ExpertSettings) -> Stored:
    stored = context.load(path, "expert")
    # Only the experiment, never a stored file, names code to run.
    if isinstance(settings, Function):
        return Stored(_make(context, settings).arrays, stored.about)
    if not fits(stored.arrays, context.experiment.world):
        raise BadInput(f"{path} does not hold an expert for this task")
    return stored


def _score(context: RunContext, expert: File) -> dict[str, float]:
    config, played = context.expert_config("expert score", 1), list[Array]()
    refs = first_sessions(led_by(context, expert), SCORED_EPISODES)
    context.engine.play(config, refs, SHORT, attrgetter("episodes"), played.extend)
    return {key: statistics.fmean(e[key] for e in played) for key in ("steps", "reward", "success")}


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


def _learn(context: RunContext, settings: Learned) -> Arrays:
    context.progress.begin("Learning the expert", settings.learners * settings.episodes)
    config = context.expert_config(
        "expert",
        settings.episodes,
        evaluate_every=settings.episodes,
        evaluation_episodes=TRIALS,
        keep_student=True,
    )
    alone = unadvised(context, context.experiment.beginner(settings.student, "expert.student"))
    best: dict[tuple[float, int], Arrays] = {}

    def take(found: dict[tuple[float, int], Arrays]) -> None:
        best.update(found)
        if len(best) > 1:
            del best[min(best)]

    refs = first_sessions(alone, settings.learners)
    context.engine.play(config, refs, Packing(), _best_learner, take)
    return best[max(best)]


def _best_learner(outcome: Outcome) -> dict[tuple[float, int], Arrays]:
    """What it learned, by its rank: its score, and then the lower session."""
    scores = outcome.whole().evaluations["reward"].reshape(len(outcome.lanes), -1).mean(1)
    assert outcome.done is not None
    top = int(scores.argmax())
    learned = {name: array[top].copy() for name, array in outcome.done.student.items()}
    return {(scores[top], -outcome.lanes[top, 1]): learned}


def led_by(context: RunContext, expert: File, noise: float = 0) -> Pairing:
    """For sessions of one episode, in which the expert chooses every step."""
    budget = context.experiment.world.step_cap
    leader = PreparedTeacher(Early(noise=noise), budget, {"expert": expert})
    return Pairing(RandomStudent(), (leader,))


def unadvised(context: RunContext, student: StudentSettings) -> Pairing:
    return Pairing(student, (without_expert(context, Silent(), 0),))


def without_expert(context: RunContext, teacher: TeacherSettings, budget: int) -> PreparedTeacher:
    """A teacher that will not advise, so that no expert has to be made for it."""
    expert = File("none", no_expert(context.experiment.world))
    return PreparedTeacher(teacher, budget, {"expert": expert})


def sample_importances(context: RunContext, expert: File) -> Array:
    """The expert's importance of states that a beginner visits."""
    config, states = context.config("sampling", 20), list[Array]()
    sampler = PreparedTeacher(Random(probability=0.1), 2000, {"expert": expert})
    ref = SessionRef(Pairing(context.experiment.beginner({}, "student"), (sampler,)), 0)
    context.engine.play(config, [ref], SHORT, _advised_states, states.append)
    questions = np.zeros(len(states[0]), rows.question(config.world.dimensions))
    questions["state"], questions["open"] = states[0], True
    values = np.zeros((max(len(questions), 1), config.world.actions))
    open_expert(expert.arrays, config.world).appraise(questions, values)
    importances: Array = np.ptp(values, axis=1)
    return importances


def practise(context: RunContext, expert: File, episodes: int) -> File:
    """How often the expert visits each cell, when one of its steps in ten strays."""
    key = f"visits-{expert.key}-{episodes}"
    if key not in context.visits:
        config, counts = context.expert_config("expert practice", 1), list[Array]()
        refs = first_sessions(led_by(context, expert, noise=0.1), episodes)
        context.engine.play(config, refs, SHORT, partial(_visits, config.world), counts.append)
        context.visits[key] = File(key, {"counts": np.sum(counts, axis=0)})
    return context.visits[key]


def _advised_states(outcome: Outcome) -> Array:
    return outcome.ledger["state"]


def _visits(world: World, outcome: Outcome) -> Array:
    return count_visits(outcome.ledger["state"], world)
