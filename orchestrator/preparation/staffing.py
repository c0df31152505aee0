"""Turns each condition into pairings that are ready to play."""

import itertools
from typing import Any

import msgspec

from ...agents.teachers import TEACHERS
from ...agents.teachers.base import Learner, TeacherSettings
from ...agents.teachers.silent import Silent
from ...environment.tasks import TASKS
from ..course import Pairing, Tutor
from ..experiment import Condition, Experiment
from .expert_kinds import Learned
from .experts import no_expert, obtain_expert
from .sampling import practise
from .training import method_for, train
from .tuning import MOST_CANDIDATES, tune
from .workshop import Workshop


def staff(shop: Workshop, conditions: list[Condition]) -> list[list[Pairing]]:
    """For each condition, its pairing; or one for each training, which sessions use in turn."""
    panels = [shop.experiment.panel(condition) for condition in conditions]
    # Each member of a vote is prepared as if it taught alone, with its own part of the budget.
    alone = [
        Pairing(condition.student, (_tutor(shop, teacher, budget),), condition.teacher.class_size)
        for condition, panel in zip(conditions, panels, strict=True)
        for teacher, budget in panel
    ]
    prepared = iter(train(shop, tune(shop, alone)))
    return [_together(list(itertools.islice(prepared, len(panel)))) for panel in panels]


def planned_work(experiment: Experiment) -> list[tuple[str, int]]:
    """At most how many episodes each stage of preparation will play."""
    keys = experiment.keys
    panels = [experiment.panel(condition) for condition in experiment.conditions]
    teachers = [t for panel in panels for t, budget in panel if t.advises and budget]
    experts = {repr(e): e for e in (experiment.expert_of(t.expert, "expert") for t in teachers)}
    learned = [e for e in experts.values() if isinstance(e, Learned) and not e.load]
    learners = [t for t in teachers if isinstance(t, Learner) and not t.load]
    tuning = sum(t.is_auto() for t in teachers) * MOST_CANDIDATES * keys.tuning_sessions
    training = sum(t.trainings * sum(method_for(t).stages(t)) for t in learners)
    stages = [
        ("Learning the expert", sum(expert.learners * expert.episodes for expert in learned)),
        ("Tuning", tuning * keys.episodes),
        ("Training teachers", training * keys.episodes),
    ]
    return [(stage, episodes) for stage, episodes in stages if episodes]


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


def _tutor(shop: Workshop, teacher: TeacherSettings, budget: int) -> Tutor:
    if not budget and not teacher.program():  # nothing to tune or train for
        teacher = Silent(name=teacher.name)
    if not teacher.advises:
        return Tutor(teacher, budget, {"expert": no_expert(shop)})
    files = {"expert": obtain_expert(shop, shop.experiment.expert_of(teacher.expert, "expert"))}
    if teacher.practice():
        files["visits"] = practise(shop, files["expert"], teacher.practice())
    return Tutor(teacher, budget, files)


def _together(members: list[list[Pairing]]) -> list[Pairing]:
    first = members[0][0]
    return [
        Pairing(first.student, tuple(m[n % len(m)].tutors[0] for m in members), first.class_size)
        for n in range(max(map(len, members)))
    ]


def _describe(
    experiment: Experiment, condition: Condition, pairings: list[Pairing]
) -> dict[str, Any]:
    teacher, tutors = condition.teacher, pairings[0].tutors
    tuned = teacher.tuned and tutors[0].settings.tuned
    return {
        "task": experiment.task.default_name(TASKS.spec(experiment.task).kind),
        "student": condition.student.name,
        "teacher": teacher.name,
        "budget": condition.budget,
        "kind": TEACHERS.spec(teacher).kind,
        "givers": [tutor.settings.name for tutor in tutors],
        "class_size": teacher.class_size,
        "learned": any("policy" in tutor.files for tutor in tutors),
        "trainings": len(pairings),
        "swept": condition.swept,
        "tuned": {tuned: float(getattr(tutors[0].settings, tuned))} if tuned else {},
    }
