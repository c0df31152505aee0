"""Trains the `sarsa` teacher on one student after another, and picks its best snapshot.

What it has learned swings widely from one student to the next. So every fifth snapshot is screened
on a few other students, and the best of them are compared on many.
"""

from dataclasses import replace

import numpy as np

from ...agents.teachers.sarsa import EPISODES_IN_STEPS, Sarsa
from ...agents.teachers.sketch import tiled_world
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Arrays
from ...protocol.support.seeds import derive_seed
from ..execution.batching import Chosen, Packing, pack
from ..execution.pairings import File, refs_in, sessions_in
from ..execution.worker import Worker
from .context import RunContext
from .trainer import Trainer, Training

STAGE = 200  # sessions between checkpoints
SNAPSHOT_EVERY = 5
SCREENING_SESSIONS = 2
FINALISTS, FINAL_SESSIONS = 15, 20


def teach_in_turn(
    worker: Worker, training: Training[Sarsa], policy: Arrays, sessions: range, transport: Chosen
) -> Arrays:
    """The policy after learning from each of these students."""
    config, pairing = replace(training.config, keep_teacher=True), training.pairing
    if training.teacher.one_tiling:
        seed = derive_seed(config.seed, config.purpose, "tiling")
        pairing = replace(pairing, student=pairing.student.with_features_from(seed))
    for session in sessions:
        taught = pairing.given(policy=File("policy", policy))
        sets = [sessions_in(taught, range(session, session + 1))]
        ((batch, chosen),) = pack(config, sets, Packing(transport), 1, worker.max_lanes)
        done = worker.play(config, refs_in(sets, batch), chosen).whole().done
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


def _start(context: RunContext, training: Training[Sarsa]) -> Arrays:
    unknown = all(about["success"] is None for _, about in context.experts.values())
    if training.teacher.reward == "goal" and unknown:
        raise BadInput(
            f"teacher {training.teacher.name!r} is rewarded for the goal, but the task does not "
            'say when that is reached: set task.success, or give the teacher reward = "task"'
        )
    config, budget = training.config, training.pairing.budget
    seed = derive_seed(config.seed, config.purpose, "tiles")
    episodes = EPISODES_IN_STEPS if config.in_steps else config.length
    policy = training.teacher.untrained(tiled_world(config.world), budget, episodes, seed)
    return policy | {"finalists": np.zeros((0, *policy["weights"].shape)), "scores": np.zeros(0)}


def _advance(worker: Worker, training: Training[Sarsa]) -> Arrays:
    teacher, policy = training.teacher, dict(training.state)
    finalists, scores = policy.pop("finalists"), policy.pop("scores")
    first = training.stage * STAGE
    sessions = range(first, min(first + STAGE, teacher.training_sessions))
    if not sessions:
        contenders = [policy | {"weights": weights} for weights in finalists]
        if not contenders:
            return policy
        scores = training.score(worker, contenders, range(FINAL_SESSIONS), "final")
        return contenders[scores.argmax()]

    snapshots = []
    for start in range(0, len(sessions), SNAPSHOT_EVERY):
        students = sessions[start : start + SNAPSHOT_EVERY]
        snapshots.append(policy := teach_in_turn(worker, training, policy, students, "fused"))
    if teacher.snapshot == "best":
        fresh = training.score(worker, snapshots, range(SCREENING_SESSIONS), "screening")
        finalists = np.concatenate([finalists, [snapshot["weights"] for snapshot in snapshots]])
        scores = np.concatenate([scores, fresh])
    best = np.argsort(-scores, kind="stable")[:FINALISTS]
    return policy | {"finalists": finalists[best], "scores": scores[best]}


SARSA_TRAINING = Trainer(_stages, _start, _advance)
