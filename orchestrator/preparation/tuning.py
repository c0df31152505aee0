"""Chooses each teacher's "auto" setting: the candidate under which students earn most."""

from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ...agents.students import STUDENTS
from ...agents.teachers import TEACHERS
from ...protocol.compiled import Array
from ..course import Pairing, Slot
from ..fingerprint import fingerprint
from ..results.writing import write_json
from .sampling import sample_importances
from .workshop import Workshop

MOST_CANDIDATES = 8  # every teacher gets the same effort


def tune(shop: Workshop, pairings: list[Pairing]) -> list[Pairing]:
    """The pairings with no "auto" left. All their candidates are played together."""
    path, known = shop.folder / "tuned.json", {}
    with suppress(FileNotFoundError, msgspec.DecodeError):  # then it is all tuned again
        known = msgspec.json.decode(path.read_bytes(), type=dict[str, float])
    keys = {
        pairing: _key(shop, pairing) for pairing in pairings if pairing.tutor.settings.is_auto()
    }
    if wanted := {key: pairing for pairing, key in keys.items() if key not in known}:
        known |= _best_values(shop, wanted)
        write_json(path, known)
    return [_with(p, known[keys[p]]) if p in keys else p for p in pairings]


def _best_values(shop: Workshop, pairings: dict[str, Pairing]) -> dict[str, float]:
    shop.progress.begin("Sampling states")
    importances: dict[str, Array] = {}
    trials = []
    for key, pairing in pairings.items():
        teacher, expert = pairing.tutor.settings, pairing.tutor.files["expert"]
        if expert.key not in importances:
            importances[expert.key] = sample_importances(shop, expert)
        for value in teacher.candidates(importances[expert.key])[:MOST_CANDIDATES]:
            trials.append((key, value, _with(pairing, value)))

    course, sessions = shop.course("tuning"), shop.experiment.keys.tuning_sessions
    slots = [
        Slot(pairing, session, tag)
        for tag, (_, _, pairing) in enumerate(trials)
        for session in range(0, sessions, pairing.class_size)
    ]
    shop.progress.begin("Tuning", sum(s.pairing.class_size for s in slots) * course.episodes)
    rewards: dict[str, dict[float, float]] = defaultdict(dict)
    for (key, value, _), reward in zip(trials, shop.mean_rewards(course, slots), strict=True):
        rewards[key][value] = reward
    return {key: max(tried, key=tried.__getitem__) for key, tried in rewards.items()}


def _with(pairing: Pairing, value: float) -> Pairing:
    tutor = pairing.tutor
    settings = replace(tutor.settings, **{str(tutor.settings.tuned): value})
    return Pairing(pairing.student, (tutor._replace(settings=settings),), pairing.class_size)


def _key(shop: Workshop, pairing: Pairing) -> str:
    tutor = pairing.tutor
    specs = STUDENTS.spec(pairing.student), TEACHERS.spec(tutor.settings)
    name = f"{pairing.student.name} with {tutor.settings.name} at budget {tutor.budget}"
    key = fingerprint(specs, tutor.files["expert"].key, *shop.code_of(pairing.student))
    return f"{name} ({key})"
