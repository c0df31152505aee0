"""Agents that follow a script, to sit opposite the program under test."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ...protocol.compiled import Array
from ...protocol.messages import Begin, Join
from ...protocol.referee import bound_action
from ...protocol.roles import SeatedStudent, SeatedTeacher
from ...protocol.rows import NO_ACTION


class ScriptedStudent:
    """Intends `script(session, observation)`, and follows advice."""

    def __init__(self, script: Callable[[int, Any], int]) -> None:
        self.script = script

    def seat(self, begin: Begin) -> SeatedStudent:
        self.sessions = [lane.session for lane in begin.brief.lanes]
        return SeatedStudent(self)

    def announce(self, observations: Array, announcements: Array) -> None:
        self.act(observations, announcements)
        self.intended = announcements["action"].tolist()

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        steps["action"] = [*map(bound_action, self.intended, advice)]

    def act(self, observations: Array, steps: Array) -> None:
        steps["action"] = [self.script(self.sessions[seen.lane], seen) for seen in observations]


class ScriptedTeacher:
    """Advises `script(session, question)`, which may be None. It notes every step that it sees."""

    def __init__(self, script: Callable[[int, Any], int | None]) -> None:
        self.script = script
        self.steps: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def seat(self, begin: Begin) -> SeatedTeacher:
        self.sessions = [lane.session for lane in begin.brief.lanes]
        return SeatedTeacher(self, Join(0, announcements=True, watches=True))

    def advise(self, questions: Array, advice: Array) -> None:
        for i, asked in enumerate(questions):
            session = self.sessions[asked.lane]
            if asked.step:
                step = int(asked.episode), int(asked.step) - 1, int(asked.previous)
                self.steps[session].append(step)
            action = self.script(session, asked) if asked.open else None
            advice[i] = NO_ACTION if action is None else action, NO_ACTION
