"""Chooses each teacher's "auto" setting: the candidate under which students earn most."""

import json

import numpy as np
from msgspec.structs import replace

from ...agents.students import STUDENTS
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import TeacherSettings
from ..batching import Pairing, Slot
from ..fingerprint import fingerprint
from ..results.writing import write_json
from .sampling import sample_importances
from .workshop import Workshop

MOST_CANDIDATES = 8  # every teacher gets the same effort


def tune(shop: Workshop, pairings: list[Pairing]) -> list[Pairing]:
    """The pairings with no "auto" left. All their candidates are played together."""
    path = shop.folder / "tuned.json"
    known: dict[str, float] = json.loads(path.read_bytes()) if path.exists() else {}
    wanted = {
        _key(p): p for p in pairings if is_auto(p.tutors[0].settings) and _key(p) not in known
    }
    if wanted:
        known |= _best_values(shop, wanted)
        write_json(path, known)
    return [_with(p, known[_key(p)]) if is_auto(p.tutors[0].settings) else p for p in pairings]


def _best_values(shop: Workshop, pairings: dict[str, Pairing]) -> dict[str, float]:
    shop.progress.begin("Sampling states")
    experts = {
        p.tutors[0].files["expert"].key: p.tutors[0].files["expert"] for p in pairings.values()
    }
    importances = {key: sample_importances(shop, expert) for key, expert in experts.items()}
    trials = [
        (key, value, _with(pairing, value))
        for key, pairing in pairings.items()
        for tutor in pairing.tutors[:1]
        for value in tutor.settings.candidates(importances[tutor.files["expert"].key])[
            :MOST_CANDIDATES
        ]
    ]
    course, sessions = shop.course("tuning"), shop.experiment.keys.tuning_sessions
    slots = [
        Slot(pairing, session, tag)
        for tag, (_, _, pairing) in enumerate(trials)
        for session in range(0, sessions, pairing.class_size)
    ]
    shop.progress.begin("Tuning", sum(s.pairing.class_size for s in slots) * course.episodes)
    rewards = shop.mean_rewards(course, slots)
    worst_first = np.argsort(-rewards, kind="stable")[::-1]
    return {trials[tag][0]: trials[tag][1] for tag in worst_first}


def is_auto(teacher: TeacherSettings) -> bool:
    return getattr(teacher, teacher.tuned or "", None) == "auto"


def _with(pairing: Pairing, value: float) -> Pairing:
    (tutor,) = pairing.tutors
    settings = replace(tutor.settings, **{str(tutor.settings.tuned): value})
    return Pairing(pairing.student, (tutor._replace(settings=settings),), pairing.class_size)


def _key(pairing: Pairing) -> str:
    (tutor,) = pairing.tutors
    specs = STUDENTS.spec(pairing.student), TEACHERS.spec(tutor.settings)
    name = f"{pairing.student.name} with {tutor.settings.name} at budget {tutor.budget}"
    return f"{name} ({fingerprint(specs, tutor.files['expert'].key)})"
