"""Trains the `search` teacher by the cross-entropy method. Each candidate is a few lanes."""

import numpy as np

from ...agents.teachers.search import Search
from ...agents.teachers.sketch import tiled_world
from ...protocol.support.arrays import Arrays
from ...protocol.support.seeds import derive_seed
from ..execution.worker import Worker
from .context import RunContext
from .sampling import sample_importances
from .trainer import Trainer, Training

ELITE = 0.15  # of a round's candidates
FIRST_SPREAD, LEAST_SPREAD = 1.0, 0.1
FINAL_SESSIONS = 10  # times `trial_sessions`, to choose among the rounds' means
FINALISTS = 8


def _stages(teacher: Search) -> list[int]:
    final = min(teacher.rounds, FINALISTS) * FINAL_SESSIONS
    policies = [teacher.candidates_per_round] * teacher.rounds + [final]
    return [count * teacher.trial_sessions for count in policies]


def _start(context: RunContext, training: Training[Search]) -> Arrays:
    usual = sample_importances(context, training.pairing.teacher.files["expert"]).mean()
    policy = training.teacher.untrained(tiled_world(training.config.world), float(usual))
    means = policy["weights"][None]
    return {"scale": policy["scale"], "means": means, "spread": np.full(means.size, FIRST_SPREAD)}


def _advance(worker: Worker, training: Training[Search]) -> Arrays:
    teacher, state, config = training.teacher, training.state, training.config
    means, trials = state["means"], teacher.trial_sessions
    if training.stage == teacher.rounds:
        policies = [{"weights": mean, "scale": state["scale"]} for mean in means[1:][-FINALISTS:]]
        scores = training.score(worker, policies, range(FINAL_SESSIONS * trials), "final")
        return policies[scores.argmax()]

    random = np.random.default_rng(derive_seed(config.seed, config.purpose, training.stage))
    shape = teacher.candidates_per_round, len(state["spread"])
    candidates = random.normal(means[-1], state["spread"], shape)
    policies = [{"weights": weights, "scale": state["scale"]} for weights in candidates]
    students = range(training.stage * trials, (training.stage + 1) * trials)
    ranking = np.argsort(-training.score(worker, policies, students, "search"), kind="stable")
    elite = candidates[ranking[: max(round(ELITE * len(candidates)), 2)]]
    spread = np.hypot(elite.std(0), LEAST_SPREAD)
    return state | {"means": np.vstack([means, elite.mean(0)]), "spread": spread}


POLICY_SEARCH = Trainer(_stages, _start, _advance)
