"""Turns each condition into pairings that are ready to play."""

import itertools

from ...agents.experts.settings import Learned
from ...agents.teachers import TEACHERS
from ...agents.teachers.base import Learner
from ...agents.teachers.early import Silent
from ...environment.tasks import TASKS
from ..execution.sessions import Pairing, PreparedTeacher
from ..experiment.experiment import Condition, Experiment, Member
from ..storage.manifest import ConditionRecord
from .context import RunContext
from .experts import obtain_expert, practise, without_expert
from .training import stages_of, train
from .tuning import MAX_CANDIDATES, tune


def prepare(context: RunContext, conditions: list[Condition]) -> list[list[Pairing]]:
    """For each condition, its pairing; or one for each training, which sessions use in turn."""
    # Each member of a vote is prepared as if it taught alone, with its own part of the budget.
    alone = [
        Pairing(condition.student, (_with_expert(context, member),), condition.teacher.class_size)
        for condition in conditions
        for member in condition.members
    ]
    prepared = iter(train(context, tune(context, alone)))
    return [_together(list(itertools.islice(prepared, len(c.members)))) for c in conditions]


def planned_work(experiment: Experiment) -> list[tuple[str, int]]:
    """At most how many episodes each stage of preparation will play."""
    keys = experiment.keys
    members = [member for member in experiment.members if member.teacher.advises and member.budget]
    teachers, experts = [m.teacher for m in members], {repr(m.expert): m.expert for m in members}
    learned = [e for e in experts.values() if isinstance(e, Learned) and not e.load]
    learners = [t for t in teachers if isinstance(t, Learner) and not t.load]
    tuning = sum(t.is_auto() for t in teachers) * MAX_CANDIDATES * keys.tuning_sessions
    training = sum(t.trainings * sum(stages_of(t)) for t in learners)
    stages = [
        ("Learning the expert", sum(expert.learners * expert.episodes for expert in learned)),
        ("Tuning", tuning * keys.episodes),
        ("Training teachers", training * keys.episodes),
    ]
    return [(stage, episodes) for stage, episodes in stages if episodes]


def _with_expert(context: RunContext, member: Member) -> PreparedTeacher:
    teacher, budget, expert = member
    if not budget and not teacher.program():  # nothing to tune or train for
        teacher = Silent(name=teacher.name)
    if not teacher.advises:
        return without_expert(context, teacher, budget)
    files = {"expert": obtain_expert(context, expert)}
    if teacher.practice():
        files["visits"] = practise(context, files["expert"], teacher.practice())
    return PreparedTeacher(teacher, budget, files)


def _together(members: list[list[Pairing]]) -> list[Pairing]:
    first = members[0][0]
    return [
        Pairing(first.student, tuple(m[n % len(m)].teacher for m in members), first.class_size)
        for n in range(max(map(len, members)))
    ]


def describe(
    experiment: Experiment, condition: Condition, pairings: list[Pairing], tag: int
) -> ConditionRecord:
    teacher, prepared = condition.teacher, pairings[0].teachers
    tuned = teacher.tuned and prepared[0].settings.tuned
    return ConditionRecord(
        task=experiment.task.default_name(TASKS.spec(experiment.task).kind),
        student=condition.student.name,
        teacher=teacher.name,
        budget=condition.budget,
        kind=TEACHERS.spec(teacher).kind,
        givers=[own.settings.name for own in prepared],
        class_size=teacher.class_size,
        learned=any("policy" in own.files for own in prepared),
        trainings=len(pairings),
        swept=condition.swept,
        tuned={tuned: float(getattr(prepared[0].settings, tuned))} if tuned else {},
        tag=tag,
    )
