"""Trains the teachers that learn: in stages, each saved, and independent trainings side by side."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ...agents.students import STUDENTS
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import Learner, TeacherSettings
from ...agents.teachers.sarsa import Sarsa
from ...agents.teachers.search import Search
from ...agents.teachers.sketch import tiled_world
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Arrays
from ..execution.pairings import Pairing
from ..execution.worker import Worker
from ..experiment.fingerprints import content_of
from ..storage.artifacts import Stored
from .context import RunContext
from .experts import saved_policy
from .policy_search import POLICY_SEARCH
from .sarsa_training import SARSA_TRAINING
from .trainer import Trainer, Training

TRAINERS: dict[type, Trainer] = {Sarsa: SARSA_TRAINING, Search: POLICY_SEARCH}


def trainer_for(teacher: TeacherSettings) -> Trainer:
    for kind in type(teacher).__mro__:
        if kind in TRAINERS:
            return TRAINERS[kind]
    raise BadInput(f"nothing trains the teacher {teacher.name!r}: name a trainer in {__name__}")


def stages_of(teacher: Learner) -> list[int]:
    """The sessions that each stage of one training plays."""
    return trainer_for(teacher).stages(teacher)


def train(context: RunContext, pairings: list[Pairing]) -> list[list[Pairing]]:
    """For each pairing, a copy for each training of its teacher; itself if that does not learn."""
    paths = [_paths(context, pairing) for pairing in pairings]
    trainings = {
        path: _resume(context, pairing, number, path)
        for pairing, own in zip(pairings, paths, strict=True)
        for number, path in enumerate(own)
        if not context.prepared(path, "teacher")
    }
    if trainings:
        _complete(context, trainings)
    return [
        [pairing.given(policy=_open(context, pairing, path).file) for path in own] or [pairing]
        for pairing, own in zip(pairings, paths, strict=True)
    ]


def _paths(context: RunContext, pairing: Pairing) -> list[Path]:
    """Where each training's teacher is kept. Conditions that would train alike share them."""
    prepared = pairing.teacher
    teacher = prepared.settings
    if not isinstance(teacher, Learner):
        return []
    kind, folder = TEACHERS.spec(teacher).kind, context.folder.path / "teachers"
    if teacher.load:
        path = folder / f"{kind}-loaded-{content_of(teacher.load)}.npz"
        if not context.prepared(path, "teacher"):
            context.save(path, "teacher", _open(context, pairing, Path(teacher.load)))
        return [path]
    trained_on = _training_pairing(context, pairing)
    student = STUDENTS.spec(structs.replace(trained_on.student, name=""))
    alike = TEACHERS.spec(structs.replace(teacher, name="", trainings=1, trained_with=None))
    key = context.key(trained_on.code, student, alike, prepared.files["expert"].key)
    count = min(teacher.trainings, context.experiment.keys.sessions // pairing.class_size)
    return [folder / f"{kind}-budget{prepared.budget}-{key}-{n}.npz" for n in range(count)]


def _training_pairing(context: RunContext, pairing: Pairing) -> Pairing:
    """The pairing to train on: one student at a time, of the kind that the teacher names."""
    teacher = pairing.teacher.settings
    assert isinstance(teacher, Learner)
    named = teacher.trained_with and context.experiment.student_named(teacher.trained_with)
    student = named or pairing.student
    return Pairing(student, pairing.teachers, policy=saved_policy(context, student))


def _resume(context: RunContext, pairing: Pairing, number: int, path: Path) -> Training[Learner]:
    config = context.config(f"training {number}")
    training = Training[Learner](
        config, _training_pairing(context, pairing), path.name, context.lanes
    )
    if stored := context.prepared(_checkpoint(path), "checkpoint"):
        return replace(training, stage=stored.about["stage"], state=stored.arrays)
    return replace(training, state=trainer_for(training.teacher).start(context, training))


def _complete(context: RunContext, trainings: dict[Path, Training[Learner]]) -> None:
    def take(before: Training[Learner], state: Arrays) -> Training[Learner] | None:
        path, stage = context.folder.path / "teachers" / before.name, before.stage + 1
        if stage < len(stages_of(before.teacher)):
            context.save(_checkpoint(path), "checkpoint", Stored(state, {"stage": stage}))
            return replace(before, stage=stage, state=state)
        spec = TEACHERS.spec(before.teacher)
        about = {"kind": spec.kind, "settings": spec.settings, "budget": before.pairing.budget}
        context.save(path, "teacher", Stored(state, about))
        _checkpoint(path).unlink(missing_ok=True)
        return None

    total = done = 0
    for training in trainings.values():
        stages = stages_of(training.teacher)
        total, done = total + sum(stages), done + sum(stages[: training.stage])
    length = context.experiment.keys.length
    context.progress.begin("Training teachers", total * length, done * length)
    context.engine.each(_play_stage, trainings.values(), take)


def _play_stage(worker: Worker, training: Training[Learner]) -> Arrays:
    return trainer_for(training.teacher).advance(worker, training)


def _open(context: RunContext, pairing: Pairing, path: Path) -> Stored:
    teacher = pairing.teacher.settings
    assert isinstance(teacher, Learner)
    stored, kind = context.load(path, "teacher"), TEACHERS.spec(teacher).kind
    world = tiled_world(context.experiment.world)
    if stored.about.get("kind") != kind or not teacher.accepts(stored.arrays, world):
        raise BadInput(f"{path} does not hold a {kind!r} teacher")
    return stored


def _checkpoint(path: Path) -> Path:
    return path.with_suffix(".checkpoint")
