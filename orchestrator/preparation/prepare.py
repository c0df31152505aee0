"""Turns each condition into pairings that are ready to play."""

import dataclasses
import itertools

from msgspec.structs import replace

from ...agents.teachers import TEACHERS
from ...agents.teachers.early import Silent
from ...agents.teachers.person import Person
from ...environment.tasks import TASKS
from ...protocol.errors import BadInput
from ..execution.pairings import File, Pairing, PreparedTeacher
from ..experiment.condition import Condition, Member
from ..experiment.experiment import Experiment
from ..storage.journal import Journal
from ..storage.manifest import ConditionRecord
from .context import RunContext
from .experts import obtain_expert, saved_policy
from .sampling import nobody, practise
from .scoring import score_random_play
from .training import train
from .tuning import tune


def prepare(context: RunContext, conditions: list[Condition]) -> list[list[Pairing]]:
    """For each condition, its pairing; or one for each training, which sessions use in turn."""
    score_random_play(context)
    # Each member of a vote is prepared as if it taught alone, with its own part of the budget.
    alone = [
        Pairing(
            condition.student,
            (_with_expert(context, _as_tuned(context, condition, member)),),
            condition.teacher.class_size,
            saved_policy(context, condition.student),
        )
        for condition in conditions
        for member in condition.members
    ]
    prepared = iter(train(context, tune(context, alone)))
    return [_together(c, list(itertools.islice(prepared, len(c.members)))) for c in conditions]


def _as_tuned(context: RunContext, condition: Condition, member: Member) -> Member:
    """A condition that is finished keeps the value with which it was played."""
    if member.teacher is condition.teacher:
        for finished in context.folder.manifest.conditions:
            if finished.tuned and finished.label == condition.label:
                return member._replace(teacher=replace(member.teacher, **finished.tuned))
    return member


def _with_expert(context: RunContext, member: Member) -> PreparedTeacher:
    teacher, budget, expert = member
    if not budget and not teacher.program():  # nothing to tune or train for
        teacher = Silent(name=teacher.name)
    if isinstance(teacher, Person):
        files = {"expert": nobody(context), "journal": _journal(context)}
        return PreparedTeacher(replace(teacher, desk=context.desk), budget, files)
    if not member.needs_expert:
        return PreparedTeacher(teacher, budget, {"expert": nobody(context)})
    files = {"expert": obtain_expert(context, expert)}
    if teacher.practice():
        files["visits"] = practise(context, files["expert"], teacher.practice())
    return PreparedTeacher(teacher, budget, files)


def _journal(context: RunContext) -> File:
    journal = Journal(context.folder.path)
    if not (context.desk or all(map(journal.is_taught, range(context.experiment.keys.sessions)))):
        raise BadInput("a person teaches in a browser: run this experiment with `tutelage teach`")
    return File("journal", journal.arrays())


def _together(condition: Condition, members: list[list[Pairing]]) -> list[Pairing]:
    first = members[0][0]
    return [
        dataclasses.replace(
            first, teachers=tuple(m[n % len(m)].teacher for m in members), label=condition.label
        )
        for n in range(max(map(len, members)))
    ]


def describe(
    experiment: Experiment, condition: Condition, pairings: list[Pairing], tag: int, played_as: int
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
        played_as=played_as,
    )
