"""Refuses conditions whose parts do not fit the task, the keys or each other."""

from ...agents.experts.settings import Nobody
from ...agents.teachers.person import Person
from ...environment.tasks.base import TaskSettings
from ...protocol.errors import BadInput
from ...protocol.world import World
from .condition import Condition
from .keys import Keys


def check_conditions(conditions: list[Condition], task: TaskSettings, keys: Keys) -> None:
    world, members = task.world(), [own for c in conditions for own in c.members]
    if sum(isinstance(own.teacher, Person) for own in members) > 1:
        raise BadInput("a person teaches one student with one budget: give one of each")
    for condition in conditions:
        _check_teacher(condition, task, world, keys)
        _check_student(condition, task, world, keys)


def _check_teacher(condition: Condition, task: TaskSettings, world: World, keys: Keys) -> None:
    teacher = condition.teacher
    for member, budget, expert in condition.members:
        if isinstance(expert, Nobody) and budget and member.advises and not member.program():
            raise BadInput(f'teacher {member.name!r} needs an expert, and its expert is "none"')
        if member.sees_frames() and not task.renders():
            raise BadInput(f"teacher {member.name!r} needs frames, which this task cannot render")
        if isinstance(member, Person) and member is not teacher:
            raise BadInput("a person cannot be a member of a vote")
    if isinstance(teacher, Person) and teacher.actions and len(teacher.actions) != world.actions:
        raise BadInput(f"teacher {teacher.name!r}: actions needs {world.actions} names")
    if keys.sessions % teacher.class_size:
        raise BadInput(f"sessions must be a multiple of the class_size of {teacher.name!r}")


def _check_student(condition: Condition, task: TaskSettings, world: World, keys: Keys) -> None:
    student = condition.student
    student.check_fits(world)
    if keys.save_students and not (student.can_be_saved or student.program()):
        raise BadInput(
            f"save_students: {student.name!r} cannot be saved; sarsa, q-learning and dqn can"
        )
    if student.looks_ahead() and task.model() is None:
        raise BadInput(f"student {student.name!r} needs look-ahead, which this task lacks")
