"""The teachers. To add one, write its file and name it here."""

from ...protocol.messages import Begin
from ...protocol.roles import BuiltTeacher
from ...protocol.support.settings import Registry
from .base import TeacherSettings
from .expert_teacher import make_expert_teachers

TEACHERS = Registry[TeacherSettings](
    "teacher",
    __name__,
    {
        "none": "early:Silent",
        "early": "early:Early",
        "random": "random:Random",
        "importance": "importance:Importance",
        "mistake-correcting": "mistake_correcting:MistakeCorrecting",
        "regret": "regret:Regret",
        "predictive": "predictive:Predictive",
        "ad-hoc-visit": "ad_hoc:AdHocVisit",
        "ad-hoc-td": "ad_hoc:AdHocTD",
        "sarsa": "sarsa:Sarsa",
        "search": "search:Search",
        "vote": "vote:Vote",
        "leading": "leading:Leading",
        "person": "person:Person",
        "external": "external:External",
    },
)


def make_teacher(begin: Begin) -> BuiltTeacher:
    return make_expert_teachers([TEACHERS.load(spec) for spec in begin.brief.agents], begin)
