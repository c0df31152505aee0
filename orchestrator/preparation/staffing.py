"""Turns each condition into pairings that are ready to play."""

from typing import Any

import msgspec

from ...agents.teachers import TEACHERS
from ...agents.teachers.base import TeacherSettings
from ...environment.tasks import TASKS
from ..batching import File, Pairing, Tutor
from ..experiment import Condition, Experiment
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


def describe(shop: Workshop, staffed: list[list[Pairing]]) -> dict[str, Any]:
    """What run.json says about the task, the experts and each condition."""
    experiment = shop.experiment
    return {
        "world": msgspec.to_builtins(experiment.world),
        "state_names": experiment.task.state_names(),
        "experts": [expert.about for expert in shop.experts.values()],
        "conditions": [
            _describe(experiment, condition, pairings)
            for condition, pairings in zip(experiment.conditions, staffed, strict=True)
        ],
    }


def _describe(
    experiment: Experiment, condition: Condition, pairings: list[Pairing]
) -> dict[str, Any]:
    teacher, tutors = condition.teacher, pairings[0].tutors
    tuned = teacher.tuned
    return {
        "task": experiment.task.default_name(TASKS.spec(experiment.task).kind),
        "student": condition.student.name,
        "teacher": teacher.name,
        "budget": condition.budget,
        "kind": TEACHERS.spec(teacher).kind,
        "givers": [tutor.settings.name for tutor in tutors],
        "class_size": teacher.class_size,
        "trainings": len(pairings),
        "swept": condition.swept,
        "tuned": {tuned: float(getattr(tutors[0].settings, tuned))} if tuned else {},
    }
