"""Samples of the states that students and experts visit. They are read from a ledger."""

import numpy as np

from ...agents.experts import open_expert
from ...agents.teachers.ad_hoc import count_visits
from ...agents.teachers.random import Random
from ...protocol import rows
from ...protocol.compiled import Array
from ..batching import File, Pairing, Tutor
from .experts import lead, learner
from .workshop import Workshop


def sample_importances(shop: Workshop, expert: File) -> Array:
    """The expert's importance of states that a beginner visits."""
    course = shop.course("sampling", 20)
    world = course.world
    sampler = Tutor(Random(probability=0.1), 2000, {"expert": expert})
    ledger = shop.play_batch(course, Pairing(learner(shop, {}), (sampler,))).ledger
    questions = np.zeros(len(ledger), rows.question(world.dimensions))
    questions["state"], questions["open"] = ledger["state"], True
    values = np.zeros((max(len(ledger), 1), world.actions))
    open_expert(expert.arrays, world).appraise(questions, values)
    importances: Array = np.ptp(values, axis=1)
    return importances


def practise(shop: Workshop, expert: File, episodes: int) -> File:
    """How often the expert visits each cell, when one of its steps in ten strays."""
    states = lead(shop, expert, "expert practice", episodes, noise=0.1).ledger["state"]
    return File(f"visits-{expert.key}-{episodes}", count_visits(states, shop.experiment.world))
