"""Short spells of play that show what an expert does, and where students go."""

from typing import Any

import numpy as np

from ...agents.experts import open_expert
from ...agents.students.tiled import Sarsa
from ...agents.teachers.ad_hoc import count_visits
from ...agents.teachers.early import Early
from ...agents.teachers.random import Random
from ...protocol import rows
from ...protocol.compiled import Array
from ...protocol.settings import check
from ..course import File, Pairing, Tutor
from ..engines.classroom import Outcome
from .workshop import Workshop


def usual_student(shop: Workshop, settings: dict[str, Any]) -> Sarsa:
    suited = shop.experiment.task.defaults().get("student.sarsa", {})
    return check(suited | settings, Sarsa, "expert.student")


def lead(shop: Workshop, expert: File, purpose: str, episodes: int, noise: float = 0) -> Outcome:
    """Episodes in which the expert chooses every step. Each is a session, so they share ticks."""
    course = shop.expert_course(purpose, 1)
    leader = Tutor(Early(noise=noise), course.world.step_cap, {"expert": expert})
    follower = usual_student(shop, {"most_tiles": 1})
    return shop.play_batch(course, Pairing(follower, (leader,)), episodes)


def sample_importances(shop: Workshop, expert: File) -> Array:
    """The expert's importance of states that a beginner visits."""
    course = shop.course("sampling", 20)
    world = course.world
    sampler = Tutor(Random(probability=0.1), 2000, {"expert": expert})
    ledger = shop.play_batch(course, Pairing(usual_student(shop, {}), (sampler,))).ledger
    questions = np.zeros(len(ledger), rows.question(world.dimensions))
    questions["state"], questions["open"] = ledger["state"], True
    values = np.zeros((max(len(ledger), 1), world.actions))
    open_expert(expert.arrays, world).appraise(questions, values)
    importances: Array = np.ptp(values, axis=1)
    return importances


def practise(shop: Workshop, expert: File, episodes: int) -> File:
    """How often the expert visits each cell, when one of its steps in ten strays."""
    key = f"visits-{expert.key}-{episodes}"
    if key not in shop.visits:
        states = lead(shop, expert, "expert practice", episodes, noise=0.1).ledger["state"]
        shop.visits[key] = File(key, count_visits(states, shop.experiment.world))
    return shop.visits[key]
