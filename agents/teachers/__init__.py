"""The teachers. To add one, write its file and name it here."""

from ...protocol.messages import Begin
from ...protocol.roles import SeatedTeacher
from ...protocol.settings import Registry
from .advisor import seat_advisors
from .base import TeacherSettings

TEACHERS = Registry[TeacherSettings](
    "teacher",
    __name__,
    {
        "none": "silent:Silent",
        "early": "early:Early",
        "random": "random:Random",
        "importance": "importance:Importance",
        "mistake-correcting": "mistake_correcting:MistakeCorrecting",
        "predictive": "predictive:Predictive",
        "ad-hoc-visit": "ad_hoc:AdHocVisit",
        "ad-hoc-td": "ad_hoc:AdHocTD",
        "sarsa": "sarsa:Sarsa",
        "search": "search:Search",
        "vote": "vote:Vote",
        "leading": "leading:Leading",
        "external": "external:External",
    },
)


def seat_teacher(begin: Begin) -> SeatedTeacher:
    return seat_advisors([TEACHERS.load(spec) for spec in begin.brief.agents], begin)
