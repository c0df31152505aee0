"""Makes a teacher of a rule, which says when to advise, and an expert, which says what."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...protocol.messages import Begin, Join
from ...protocol.roles import BuiltTeacher, Teacher
from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, Arrays, Record, layout
from ...protocol.support.jit import bind, inline, kernel
from ...protocol.support.masks import another_allowed, rule_out
from ...protocol.support.rng import STREAM, uniform
from ..experts import Expert, is_compiled, open_expert
from ..td import best_action
from .base import LaneConfig, Rule, TeacherSettings
from .sketch import SketchingChooser, tiled_world

_LANE = layout(("place", "i8"), ("noise", "f8"), ("compares", "?"), ("stream", *STREAM))


class AdviceChooser(NamedTuple):
    rule: Rule
    lanes: Array
    values: Array  # the expert's, for each question and action
    advising: Array  # for each question

    @kernel
    def decide(self, questions: Array) -> None:
        for i, asked in enumerate(questions):
            lane = self.lanes[asked.lane]
            rule_out(asked.mask, self.values[i])
            advises = self.rule.advises(lane.place, asked, self.values[i], lane.stream)
            self.advising[i] = advises and asked.open

    @kernel
    def mark_calls(self, questions: Array, decided: bool, expert_calls: Array) -> None:
        for i, asked in enumerate(questions):
            expert_calls[i] = self.advising[i] if decided else asked.open

    @kernel
    def answer_all(self, questions: Array, advice: Array) -> None:
        for i, asked in enumerate(questions):
            lane, values = self.lanes[asked.lane], self.values[i]
            advice[i].action = advice[i].worse = NO_ACTION
            rule_out(asked.mask, values)
            if self.advising[i] and lane.compares:
                compare(lane, asked, values, advice[i])
            elif self.advising[i]:
                recommend(lane, asked, values, advice[i])


class ExpertTeacher(NamedTuple):
    expert: Expert
    chooser: AdviceChooser
    needs_values: bool  # to decide; if not, the expert is called only where there is advice

    @kernel
    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        if self.needs_values:
            self.chooser.mark_calls(questions, False, expert_calls)
            self.expert.appraise(questions, expert_calls, self.chooser.values)
        self.chooser.decide(questions)
        if not self.needs_values:
            self.chooser.mark_calls(questions, True, expert_calls)
            self.expert.appraise(questions, expert_calls, self.chooser.values)
        self.chooser.answer_all(questions, advice)


class UncompiledExpertTeacher(ExpertTeacher):
    """The same, run as Python, for an expert that is."""

    advise = ExpertTeacher.advise.py_func  # type: ignore[attr-defined]


@inline
def recommend(lane: Record, asked: Record, values: Array, advice: Record) -> None:
    advice.action = best_action(values)
    if lane.noise and uniform(lane.stream) < lane.noise:
        advice.action = another_allowed(asked.mask, len(values), advice.action, lane.stream)


@inline
def compare(lane: Record, asked: Record, values: Array, advice: Record) -> None:
    """Name any action that beats the announced one, or a random one if that cannot be beaten."""
    better, worse = best_action(values), asked.announced
    if worse in (NO_ACTION, better):
        worse = another_allowed(asked.mask, len(values), better, lane.stream)
    if worse == better:  # no other action is allowed
        return
    candidates = 0
    for action in range(len(values)):
        if values[action] > values[worse]:
            candidates += 1
            if uniform(lane.stream) * candidates < 1:
                better = action
    wrong = uniform(lane.stream) < lane.noise
    advice.action, advice.worse = (worse, better) if wrong else (better, worse)


class TeacherRouter:
    """Several teachers in one process, each with a run of lanes, so conditions share a batch."""

    def __init__(self, teachers: list[Teacher], first_lanes: list[int]) -> None:
        self.teachers = list(map(bind, teachers))
        self.first_lanes = np.array([*first_lanes, 2**30], np.uint32)

    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        edges = questions["lane"].searchsorted(self.first_lanes).tolist()
        for part, start, end in zip(self.teachers, edges, edges[1:], strict=False):
            if start < end:
                part.advise(questions[start:end], advice[start:end], expert_calls[start:end])


def make_expert_teachers(agents: list[TeacherSettings], begin: Begin) -> BuiltTeacher:
    brief = begin.brief
    files = [{use: brief.files[key] for use, key in spec.files.items()} for spec in brief.agents]
    configs = [
        LaneConfig(agents[n.agent], n.budget, n.seed, files[n.agent], brief.keep, begin.episodes)
        for n in brief.lanes
    ]
    lanes = np.zeros(len(configs), _LANE)
    lanes["noise"] = [config.settings.noise for config in configs]
    lanes["compares"] = [config.settings.feedback == "pair" for config in configs]
    lanes["stream"][:, 0] = [config.seed for config in configs]

    teachers: list[ExpertTeacher] = []
    first_lanes: list[int] = []
    keys = [
        (agent.batch_key(own), spec.files["expert"])
        for agent, own, spec in zip(agents, files, brief.agents, strict=True)
    ]
    for _, run in itertools.groupby(range(len(configs)), lambda n: keys[brief.lanes[n].agent]):
        numbers = list(run)
        lanes["place"][numbers] = range(len(numbers))
        own = [configs[number] for number in numbers]
        rule = own[0].settings.rule(own, tiled_world(begin.world))
        values = np.zeros((len(own), begin.world.actions))
        chooser = AdviceChooser(rule, lanes, values, np.zeros(len(own), np.uint8))
        file, needs_values = own[0].files["expert"], own[0].settings.needs_values
        expert = open_expert(file, begin.world, [config.seed for config in configs])
        if is_compiled(file):
            teachers.append(ExpertTeacher(expert, chooser, needs_values))
        else:
            bound: Any = bind(chooser)
            if own[0].settings.lays_tiles and not begin.world.is_vector:
                bound = SketchingChooser(bound, begin.world, bool(begin.steps))
            teachers.append(UncompiledExpertTeacher(expert, bound, needs_values))
        first_lanes.append(numbers[0])

    def keep() -> Arrays:
        return configs[0].settings.keep(teachers[0].chooser.rule) if brief.keep else {}

    join = Join(
        0,
        announcements=[config.settings.uses_announcements() for config in configs],
        watches=brief.keep,
        advises=[config.settings.advises for config in configs],
    )
    teacher = teachers[0] if len(teachers) == 1 else TeacherRouter(list(teachers), first_lanes)
    return BuiltTeacher(teacher, join, keep)
