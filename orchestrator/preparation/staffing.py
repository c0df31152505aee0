"""Turns each condition into pairings that are ready to play."""

from ...agents.teachers.base import TeacherSettings
from ..batching import File, Pairing, Tutor
from .experts import no_expert, obtain_expert
from .tuning import tune
from .workshop import Workshop


def staff(shop: Workshop) -> list[list[Pairing]]:
    """For each condition, its pairing; or one for each training, which sessions use in turn."""
    experiment = shop.experiment

    def expert_for(teacher: TeacherSettings) -> File:
        if not teacher.advises:
            return no_expert(shop)
        return obtain_expert(shop, experiment.expert_of(teacher.expert, "expert"))

    pairings = [
        Pairing(
            student, (Tutor(teacher, budget, {"expert": expert_for(teacher)}),), teacher.class_size
        )
        for student, teacher, budget, _ in experiment.conditions
    ]
    return [[pairing] for pairing in tune(shop, pairings)]
