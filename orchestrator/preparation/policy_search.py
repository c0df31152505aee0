"""Trains the `search` teacher by the cross-entropy method. Each candidate is a few lanes."""

import numpy as np

from ...agents.teachers.search import Search
from ...protocol.batch import Arrays
from ...protocol.chance import derive_seed
from ..engines.classroom import Classroom
from .method import Method, Training
from .sampling import sample_importances
from .workshop import Workshop

ELITE = 0.15  # of a round's candidates
FIRST_SPREAD, LEAST_SPREAD = 1.0, 0.1
FINAL_SESSIONS = 10  # times `trial_sessions`, to choose among the rounds' means
FINALISTS = 8


def _stages(teacher: Search) -> list[int]:
    final = min(teacher.rounds, FINALISTS) * FINAL_SESSIONS
    return [
        n * teacher.trial_sessions
        for n in [teacher.candidates_per_round] * teacher.rounds + [final]
    ]


def _start(shop: Workshop, training: Training) -> Arrays:
    usual = sample_importances(shop, training.pairing.tutor.files["expert"]).mean()
    policy = _teacher(training).untrained(training.course.world, float(usual))
    means = policy["weights"][None]
    return {"scale": policy["scale"], "means": means, "spread": np.full(means.size, FIRST_SPREAD)}


def _advance(room: Classroom, training: Training) -> Arrays:
    teacher, state, course = _teacher(training), training.state, training.course
    means, trials = state["means"], teacher.trial_sessions
    if training.stage == teacher.rounds:
        policies = [{"weights": mean, "scale": state["scale"]} for mean in means[1:][-FINALISTS:]]
        scores = training.score(room, policies, range(FINAL_SESSIONS * trials), "final")
        return policies[scores.argmax()]

    random = np.random.default_rng(derive_seed(course.seed, course.purpose, training.stage))
    shape = teacher.candidates_per_round, len(state["spread"])
    candidates = random.normal(means[-1], state["spread"], shape)
    policies = [{"weights": weights, "scale": state["scale"]} for weights in candidates]
    students = range(training.stage * trials, (training.stage + 1) * trials)
    ranking = np.argsort(-training.score(room, policies, students, "search"), kind="stable")
    elite = candidates[ranking[: max(round(ELITE * len(candidates)), 2)]]
    spread = np.hypot(elite.std(0), LEAST_SPREAD)
    return state | {"means": np.vstack([means, elite.mean(0)]), "spread": spread}


def _teacher(training: Training) -> Search:
    teacher = training.pairing.tutor.settings
    assert isinstance(teacher, Search)
    return teacher


POLICY_SEARCH = Method(_stages, _start, _advance)
