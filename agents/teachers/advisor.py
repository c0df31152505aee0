"""Makes a teacher of a rule, which says when to advise, and an expert, which says what."""

import itertools
from typing import NamedTuple

import numpy as np

from ...protocol.batch import Arrays
from ...protocol.chance import STREAM, other_than, uniform
from ...protocol.compiled import Array, Record, bind, inline, kernel, layout
from ...protocol.messages import Begin, Join
from ...protocol.roles import SeatedTeacher, Teacher
from ...protocol.rows import NO_ACTION
from ..experts import Expert, is_compiled, open_expert
from ..td import best_action
from .base import Rule, Seat, TeacherSettings

_LANE = layout(("place", "i8"), ("noise", "f8"), ("compares", "?"), ("stream", *STREAM))


class Judge(NamedTuple):
    rule: Rule
    lanes: Array
    values: Array  # the expert's, for each question and action

    @kernel
    def answer_all(self, questions: Array, advice: Array) -> None:
        for i, asked in enumerate(questions):
            lane, values = self.lanes[asked.lane], self.values[i]
            advice[i].action = advice[i].worse = NO_ACTION
            if self.rule.advises(lane.place, asked, values, lane.stream) and asked.open:
                if lane.compares:
                    compare(lane, asked.announced, values, advice[i])
                else:
                    recommend(lane, values, advice[i])


class Advisor(NamedTuple):
    expert: Expert
    judge: Judge

    @kernel
    def advise(self, questions: Array, advice: Array) -> None:
        self.expert.appraise(questions, self.judge.values)
        self.judge.answer_all(questions, advice)


class UncompiledAdvisor(Advisor):
    """The same, run as Python, for an expert that is."""

    advise = Advisor.advise.py_func  # type: ignore[attr-defined]


@inline
def recommend(lane: Record, values: Array, advice: Record) -> None:
    advice.action = best_action(values)
    if lane.noise and uniform(lane.stream) < lane.noise:
        advice.action = other_than(advice.action, len(values), lane.stream)


@inline
def compare(lane: Record, announced: int, values: Array, advice: Record) -> None:
    """Name any action that beats the announced one, or a random one if that cannot be beaten."""
    better, worse = best_action(values), announced
    if worse in (NO_ACTION, better):
        worse = other_than(better, len(values), lane.stream)
    candidates = 0
    for action in range(len(values)):
        if values[action] > values[worse]:
            candidates += 1
            if uniform(lane.stream) * candidates < 1:
                better = action
    wrong = uniform(lane.stream) < lane.noise
    advice.action, advice.worse = (worse, better) if wrong else (better, worse)


class Faculty:
    """Several advisors in one process, each with a run of lanes, so conditions share a batch."""

    def __init__(self, advisors: list[Teacher], first_lanes: list[int]) -> None:
        self.advisors = list(map(bind, advisors))
        self.first_lanes = np.array([*first_lanes, 2**30], np.uint32)

    def advise(self, questions: Array, advice: Array) -> None:
        edges = questions["lane"].searchsorted(self.first_lanes).tolist()
        for advisor, start, end in zip(self.advisors, edges, edges[1:], strict=False):
            if start < end:
                advisor.advise(questions[start:end], advice[start:end])


def seat_advisors(agents: list[TeacherSettings], begin: Begin) -> SeatedTeacher:
    brief = begin.brief
    files = [{use: brief.files[key] for use, key in spec.files.items()} for spec in brief.agents]
    seats = [
        Seat(agents[n.agent], n.budget, n.seed, files[n.agent], brief.keep) for n in brief.lanes
    ]
    lanes = np.zeros(len(seats), _LANE)
    lanes["noise"] = [seat.settings.noise for seat in seats]
    lanes["compares"] = [seat.settings.feedback == "pair" for seat in seats]
    lanes["stream"][:, 0] = [seat.seed for seat in seats]

    advisors: list[Advisor] = []
    first_lanes: list[int] = []
    shapes = [
        (agent.shape(own), spec.files["expert"])
        for agent, own, spec in zip(agents, files, brief.agents, strict=True)
    ]
    for _, run in itertools.groupby(range(len(seats)), lambda n: shapes[brief.lanes[n].agent]):
        numbers = list(run)
        lanes["place"][numbers] = range(len(numbers))
        own = [seats[number] for number in numbers]
        rule = own[0].settings.rule(own, begin.world, begin.episodes)
        judge = Judge(rule, lanes, np.zeros((len(own), begin.world.actions)))
        expert = own[0].files["expert"]
        advisor = Advisor if is_compiled(expert) else UncompiledAdvisor
        advisors.append(advisor(open_expert(expert, begin.world), judge))
        first_lanes.append(numbers[0])

    def keep() -> Arrays:
        return seats[0].settings.keep(advisors[0].judge.rule) if brief.keep else {}

    join = Join(
        0,
        announcements=[seat.settings.uses_announcements() for seat in seats],
        watches=brief.keep,
        advises=[seat.settings.advises for seat in seats],
    )
    teacher = advisors[0] if len(advisors) == 1 else Faculty(list(advisors), first_lanes)
    return SeatedTeacher(teacher, join, keep)
