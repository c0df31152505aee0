"""The students. To add one, write its file and name it here."""

from ...protocol.messages import Begin
from ...protocol.roles import BuiltStudent
from ...protocol.support.settings import Registry
from .base import StudentSettings

STUDENTS = Registry[StudentSettings](
    "student",
    __name__,
    {
        "sarsa": "tiled:Sarsa",
        "q-learning": "tiled:QLearning",
        "critic-critic": "critic_critic.settings:CriticCritic",
        "dqn": "dqn.settings:Dqn",
        "saved": "saved:Saved",
        "random": "random:Random",
        "external": "external:External",
    },
)


def make_student(begin: Begin) -> BuiltStudent:
    agents = [STUDENTS.load(spec) for spec in begin.brief.agents]
    return agents[0].build([agents[lane.agent] for lane in begin.brief.lanes], begin)
