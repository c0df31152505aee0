"""One row of an experiment's summary: a student, a teacher and a budget."""

from typing import NamedTuple

from ...agents.experts.settings import ExpertSettings, Nobody
from ...agents.students.base import StudentSettings
from ...agents.teachers.base import TeacherSettings


class Member(NamedTuple):
    """One teacher of a condition. A vote has several."""

    teacher: TeacherSettings
    budget: int
    expert: ExpertSettings

    @property
    def needs_expert(self) -> bool:
        teaches = self.teacher.advises and bool(self.budget or self.teacher.program())
        return teaches and self.teacher.has_expert and not isinstance(self.expert, Nobody)


class Condition(NamedTuple):
    student: StudentSettings
    teacher: TeacherSettings
    budget: int
    members: list[Member]
    swept: dict[str, float]  # the values that lists in the file took, as "student_alpha"

    @property
    def label(self) -> str:
        return f"{self.student.name} with {self.teacher.name} at budget {self.budget}"
