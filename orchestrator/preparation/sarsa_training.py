"""Trains the `sarsa` teacher on one student after another, and picks its best snapshot.

What it has learned swings widely from one student to the next. So every fifth snapshot is screened
on a few other students, and the best of them are compared on many.
"""

from dataclasses import replace

import numpy as np
from msgspec import structs

from ...agents.students import tiled
from ...agents.teachers.sarsa import Sarsa
from ...protocol.batch import Arrays
from ...protocol.chance import derive_seed
from ..course import File, Pairing, Slot, Transport
from ..engines.classroom import Classroom
from .method import Method, Training
from .workshop import Workshop

STAGE = 200  # sessions between checkpoints
SNAPSHOT_EVERY = 5
SCREENING_SESSIONS = 2
FINALISTS, FINAL_SESSIONS = 15, 20


def teach_in_turn(
    room: Classroom, training: Training, policy: Arrays, sessions: range, transport: Transport
) -> Arrays:
    """The policy after learning from each of these students."""
    course, pairing = replace(training.course, keep_teacher=True), training.pairing
    if _teacher(training).one_tiling and isinstance(pairing.student, tiled.Sarsa):
        seed = derive_seed(course.seed, course.purpose, "tiling")
        pairing = Pairing(structs.replace(pairing.student, tiling_seed=seed), pairing.tutors)
    for session in sessions:
        slot = Slot(pairing.given(policy=File("policy", policy)), session)
        done = room.play(course, [slot], transport).whole().done
        assert done is not None
        policy = policy | done.teachers[0]
    return policy


def _stages(teacher: Sarsa) -> list[int]:
    total, choosing = teacher.training_sessions, teacher.snapshot == "best"
    taught = [min(STAGE, total - first) for first in range(0, total, STAGE)]
    screened = [-(-count // SNAPSHOT_EVERY) for count in taught]
    final = min(FINALISTS, sum(screened)) * FINAL_SESSIONS
    counts = [a + choosing * b * SCREENING_SESSIONS for a, b in zip(taught, screened, strict=True)]
    return [*counts, choosing * final]


def _start(shop: Workshop, training: Training) -> Arrays:
    course, budget = training.course, training.pairing.budget
    seed = derive_seed(course.seed, course.purpose, "tiles")
    policy = _teacher(training).untrained(course.world, budget, course.episodes, seed)
    return policy | {"finalists": np.zeros((0, *policy["weights"].shape)), "scores": np.zeros(0)}


def _advance(room: Classroom, training: Training) -> Arrays:
    teacher, policy = _teacher(training), dict(training.state)
    finalists, scores = policy.pop("finalists"), policy.pop("scores")
    first = training.stage * STAGE
    sessions = range(first, min(first + STAGE, teacher.training_sessions))
    if not sessions:
        contenders = [policy | {"weights": weights} for weights in finalists]
        if not contenders:
            return policy
        return contenders[training.score(room, contenders, range(FINAL_SESSIONS), "final").argmax()]

    snapshots = []
    for start in range(0, len(sessions), SNAPSHOT_EVERY):
        students = sessions[start : start + SNAPSHOT_EVERY]
        snapshots.append(policy := teach_in_turn(room, training, policy, students, "fused"))
    if teacher.snapshot == "best":
        fresh = training.score(room, snapshots, range(SCREENING_SESSIONS), "screening")
        finalists = np.concatenate([finalists, [snapshot["weights"] for snapshot in snapshots]])
        scores = np.concatenate([scores, fresh])
    best = np.argsort(-scores, kind="stable")[:FINALISTS]
    return policy | {"finalists": finalists[best], "scores": scores[best]}


def _teacher(training: Training) -> Sarsa:
    teacher = training.pairing.tutor.settings
    assert isinstance(teacher, Sarsa)
    return teacher


SARSA_TRAINING = Method(_stages, _start, _advance)
