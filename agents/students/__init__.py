"""The students. To add one, write its file and name it here."""

from ...protocol.messages import Begin
from ...protocol.roles import SeatedStudent
from ...protocol.settings import Registry
from .base import StudentSettings

STUDENTS = Registry[StudentSettings](
    "student",
    __name__,
    {
        "sarsa": "tiled:Sarsa",
        "q-learning": "tiled:QLearning",
        "critic-critic": "critic_critic.settings:CriticCritic",
        "external": "external:External",
    },
)


def seat_student(begin: Begin) -> SeatedStudent:
    agents = [STUDENTS.load(spec) for spec in begin.brief.agents]
    return agents[0].seat([agents[lane.agent] for lane in begin.brief.lanes], begin)
