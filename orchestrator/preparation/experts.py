"""Makes experts, and scores them before they teach."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.experts.function import describe_function
from ...agents.experts.tiled import fits, from_table
from ...agents.teachers.silent import Silent
from ...environment.planning import plan
from ...protocol.batch import Arrays
from ...protocol.errors import BadInput
from ..course import File, Pairing, Slot, Tutor
from ..engines.classroom import Outcome
from ..fingerprint import fingerprint
from ..inputs import expert_digests
from . import files
from .expert_kinds import EXPERTS, ExpertSettings, Function, Learned, Made, Optimal
from .sampling import lead, usual_student
from .workshop import Workshop

MAX_CORNERS = 25_000_000
SCORED_EPISODES = 200
TRIALS = 20  # episodes on which learners are compared


def obtain_expert(shop: Workshop, settings: ExpertSettings) -> File:
    """The expert from the run's folder, where it is put the first time."""
    task, spec = shop.experiment.task, EXPERTS.spec(settings)
    key = fingerprint(spec)
    if isinstance(settings, Function):  # known by its code, wherever that is kept
        code = expert_digests(settings, shop.experiment.folder)
        key = fingerprint(settings.function, settings.batched, sorted(code.values()))
    path = shop.folder / "experts" / f"{spec.kind}-{key}.npz"
    if path.name not in shop.experts:
        if not path.exists():
            stored = _make(shop, settings)
            stored.about |= _score(shop, stored.file)
            files.save(path, "expert", task, stored)
        shop.experts[path.name] = _load(shop, path, settings)
        _warn_if_poor(shop, shop.experts[path.name].about)
    file = shop.experts[path.name].file
    return file._replace(key=key) if isinstance(settings, Function) else file


def _warn_if_poor(shop: Workshop, score: dict[str, Any]) -> None:
    good = shop.experiment.task.good_reward()
    score["poor"] = score["success"] < 0.9 or score["reward"] < good - abs(good) / 10
    if score["poor"]:
        target = f", where {good:g} counts as solved" if math.isfinite(good) else ""
        remedy = " More expert.episodes or expert.learners may help." * (score["kind"] == "learned")
        shop.progress.say(
            f"Warning: the {score['kind']} expert is poor. It succeeds in {score['success']:.0%} "
            f"of its episodes, for a mean reward of {score['reward']:.4g}{target}.{remedy}"
        )


def _make(shop: Workshop, settings: ExpertSettings) -> files.Stored:
    if isinstance(settings, Made) and settings.load:
        return _load(shop, Path(settings.load), settings)
    if isinstance(settings, Function):
        arrays = describe_function(settings.function, settings.folder, settings.batched)
    elif isinstance(settings, Optimal):
        arrays = _plan(shop, settings)
    else:
        assert isinstance(settings, Learned)
        arrays = _learn(shop, settings)
    return files.Stored(arrays, {"kind": EXPERTS.spec(settings).kind})


def _load(shop: Workshop, path: Path, settings: ExpertSettings) -> files.Stored:
    stored = files.load(path, "expert", shop.experiment.task)
    # Only the experiment, never a stored file, names code to run.
    if isinstance(settings, Function):
        return files.Stored(_make(shop, settings).arrays, stored.about)
    if not fits(stored.arrays, shop.experiment.world):
        raise BadInput(f"{path} does not hold the tiles of an expert")
    return stored


def no_expert(shop: Workshop) -> File:
    """Stands in where nobody will advise, so that no expert has to be made."""
    world = shop.experiment.world
    return File("none", from_table(np.zeros((1, world.actions)), world.dimensions, 0))


def _score(shop: Workshop, expert: File) -> dict[str, float]:
    played = lead(shop, expert, "expert score", SCORED_EPISODES).episodes
    return {key: float(played[key].mean()) for key in ("steps", "reward", "success")}


def _plan(shop: Workshop, settings: Optimal) -> Arrays:
    world, model = shop.experiment.world, shop.experiment.task.at_first().model()
    if model is None:
        raise BadInput("an optimal expert needs a model, which this task lacks: use 'learned'")
    if (2 * (settings.segments + 1)) ** world.dimensions * world.actions > MAX_CORNERS:
        raise BadInput(
            f"expert.segments = {settings.segments} is too fine for {world.dimensions} dimensions: "
            f"the limit is {MAX_CORNERS:,} for grid points × actions × corners of a cell"
        )
    shop.progress.begin("Planning the expert")
    return from_table(plan(model, world, settings.segments), world.dimensions, settings.segments)


def _learn(shop: Workshop, settings: Learned) -> Arrays:
    shop.progress.begin("Learning the expert", settings.learners * settings.episodes)
    course = shop.expert_course(
        "expert",
        settings.episodes,
        evaluate_every=settings.episodes,
        evaluation_episodes=TRIALS,
        keep_student=True,
    )
    alone = Pairing(
        usual_student(shop, settings.student), (Tutor(Silent(), 0, {"expert": no_expert(shop)}),)
    )
    best: dict[tuple[float, int], Arrays] = {}

    def take(lanes: list[Slot], outcome: Outcome) -> None:
        scores = outcome.whole().evaluations["reward"].reshape(len(lanes), -1).mean(1)
        assert outcome.done is not None
        top = int(scores.argmax())
        learned = {name: array[top].copy() for name, array in outcome.done.student.items()}
        best[scores[top], -lanes[top].session] = learned
        if len(best) > 1:
            del best[min(best)]

    shop.engine.play(course, [Slot(alone, n) for n in range(settings.learners)], take)
    return best[max(best)]
