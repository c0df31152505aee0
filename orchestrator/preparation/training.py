"""Trains the teachers that learn: in stages, each saved, and independent trainings side by side."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ...agents.students import STUDENTS
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import Learner, TeacherSettings
from ...agents.teachers.sarsa import Sarsa
from ...agents.teachers.search import Search
from ...protocol.batch import Arrays
from ...protocol.errors import BadInput
from ..course import Pairing
from ..engines.classroom import Classroom
from ..fingerprint import fingerprint
from . import files
from .method import Method, Training
from .policy_search import POLICY_SEARCH
from .sarsa_training import SARSA_TRAINING
from .workshop import Workshop

METHODS: dict[type, Method] = {Sarsa: SARSA_TRAINING, Search: POLICY_SEARCH}


def method_for(teacher: TeacherSettings) -> Method:
    for kind in type(teacher).__mro__:
        if kind in METHODS:
            return METHODS[kind]
    raise BadInput(f"nothing trains the teacher {teacher.name!r}: name a method in {__name__}")


def train(shop: Workshop, pairings: list[Pairing]) -> list[list[Pairing]]:
    """For each pairing, a copy for each training of its teacher; itself if that does not learn."""
    paths = [_paths(shop, pairing) for pairing in pairings]
    trainings = {
        path: _resume(shop, pairing, number, path)
        for pairing, own in zip(pairings, paths, strict=True)
        for number, path in enumerate(own)
        if not path.exists()
    }
    if trainings:
        _complete(shop, trainings)
    return [
        [pairing.given(policy=_open(shop, pairing, path).file) for path in own] or [pairing]
        for pairing, own in zip(pairings, paths, strict=True)
    ]


def _paths(shop: Workshop, pairing: Pairing) -> list[Path]:
    """Where each training's teacher is kept. Conditions that would train alike share them."""
    tutor = pairing.tutor
    teacher = tutor.settings
    if not isinstance(teacher, Learner):
        return []
    kind, folder = TEACHERS.spec(teacher).kind, shop.folder / "teachers"
    if teacher.load:
        path = folder / f"{kind}-loaded-{fingerprint(teacher.load)}.npz"
        if not path.exists():
            files.save(
                path, "teacher", shop.experiment.task, _open(shop, pairing, Path(teacher.load))
            )
        return [path]
    student = structs.replace(_pupil(shop, pairing).student, name="")
    alike = TEACHERS.spec(structs.replace(teacher, name="", trainings=1, trained_with=None))
    key = fingerprint(
        STUDENTS.spec(student), alike, tutor.files["expert"].key, *shop.code_of(student)
    )
    count = min(teacher.trainings, shop.experiment.keys.sessions // pairing.class_size)
    return [folder / f"{kind}-budget{tutor.budget}-{key}-{number}.npz" for number in range(count)]


def _pupil(shop: Workshop, pairing: Pairing) -> Pairing:
    """The pairing to train on: one student at a time, of the kind that the teacher names."""
    teacher = pairing.tutor.settings
    assert isinstance(teacher, Learner)
    named = teacher.trained_with and shop.experiment.student_named(teacher.trained_with)
    return Pairing(named or pairing.student, pairing.tutors)


def _resume(shop: Workshop, pairing: Pairing, number: int, path: Path) -> Training:
    training = Training(shop.course(f"training {number}"), _pupil(shop, pairing), path.name)
    if _checkpoint(path).exists():
        stored = files.load(_checkpoint(path), "checkpoint", shop.experiment.task)
        return replace(training, stage=stored.about["stage"], state=stored.arrays)
    return replace(training, state=_method(training).start(shop, training))


def _complete(shop: Workshop, trainings: dict[Path, Training]) -> None:
    task, episodes = shop.experiment.task, shop.experiment.keys.episodes

    def take(before: Training, state: Arrays) -> Training | None:
        path, stage = shop.folder / "teachers" / before.name, before.stage + 1
        tutor = before.pairing.tutor
        if stage < len(_method(before).stages(tutor.settings)):
            files.save(_checkpoint(path), "checkpoint", task, files.Stored(state, {"stage": stage}))
            return replace(before, stage=stage, state=state)
        spec = TEACHERS.spec(tutor.settings)
        about = {"kind": spec.kind, "settings": spec.settings, "budget": tutor.budget}
        files.save(path, "teacher", task, files.Stored(state, about))
        _checkpoint(path).unlink(missing_ok=True)
        return None

    total = done = 0
    for training in trainings.values():
        stages = _method(training).stages(training.pairing.tutor.settings)
        total, done = total + sum(stages), done + sum(stages[: training.stage])
    shop.progress.begin("Training teachers", total * episodes, done * episodes)
    shop.engine.each(_play_stage, trainings.values(), take)


def _play_stage(room: Classroom, training: Training) -> Arrays:
    return _method(training).advance(room, training)


def _open(shop: Workshop, pairing: Pairing, path: Path) -> files.Stored:
    teacher = pairing.tutor.settings
    assert isinstance(teacher, Learner)
    stored, kind = files.load(path, "teacher", shop.experiment.task), TEACHERS.spec(teacher).kind
    world = shop.experiment.world
    if stored.about.get("kind") != kind or not teacher.accepts(stored.arrays, world):
        raise BadInput(f"{path} does not hold a {kind!r} teacher")
    return stored


def _method(training: Training) -> Method:
    return method_for(training.pairing.tutor.settings)


def _checkpoint(path: Path) -> Path:
    return path.with_suffix(".checkpoint")
