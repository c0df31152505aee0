"""A user's teacher: a function or a class, over one question or over arrays of them."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...protocol.errors import Fault
from ...protocol.messages import Begin, Join
from ...protocol.roles import BuiltTeacher
from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import CODE, watch_as
from ...protocol.support.jit import bind, kernel
from ...protocol.support.masks import RULED_OUT
from ...protocol.support.user_code import TO_CALL, one_by_one
from ...protocol.transport.agent_loop import as_started_agent, serve_teacher
from ..experts import NO_EXPERT, is_compiled, open_expert
from ..td import best_action, importance
from .session import Calls, Session, as_action, as_actions

SILENT = NO_ACTION


def run_teacher(
    teacher: Callable[..., Any],
    *,
    announcements: bool = False,
    watches: bool = False,
    batched: bool = False,
    max_lanes: int | None = None,
) -> None:
    """Teach until the run ends.

    `teacher(question)` returns an action, or None for silence. A class is instead made once for
    each `Session`, and its `advise` method is asked. With `batched`, the argument is `Questions`,
    the answer is an array with `SILENT` for silence, and a class is made once with all sessions.
    """

    with as_started_agent() as connection:

        def build(begin: Begin) -> BuiltTeacher:
            calls = Calls("teacher", begin, connection)
            info = _BatchInfo(begin, announcements, calls)
            given = [calls.sessions] if batched else calls.sessions
            deciders = [teacher] * len(given)
            if isinstance(teacher, type):
                with calls(TO_CALL):
                    made = [teacher(own) for own in one_by_one(given)]
                calls.finish_later(made)
                deciders = [own.advise for own in made]
            role = _AllAtOnce(deciders[0], info) if batched else _OneByOne(deciders, info)
            return BuiltTeacher(role, Join(0, announcements, watches), calls.keep)

        serve_teacher(connection, build, max_lanes)


class _Appraisal(NamedTuple):
    values: Array
    best: Array
    importance: Array


@kernel
def _rank(values: Array, best: Array, importances: Array) -> None:
    for i in range(len(values)):
        best[i], importances[i] = best_action(values[i]), importance(values[i])


class _BatchInfo:
    """What all the questions of a batch have in common."""

    def __init__(self, begin: Begin, announcements: bool, calls: Calls) -> None:
        self.sessions, self.world, self.calls = calls.sessions, begin.world, calls
        self.announcements = announcements
        keys = [spec.files["expert"] for spec in begin.brief.agents]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        files, seeds = [begin.brief.files[key] for key in numbers], [s.seed for s in self.sessions]
        self.experts = [bind(open_expert(file, begin.world, seeds)) for file in files]
        self.expert_of = np.array([numbers[keys[lane.agent]] for lane in begin.brief.lanes])
        self.ignorant = numbers.get(NO_EXPERT, -1)
        # Then a whole tick costs no more than one row.
        self.compiled = all(map(is_compiled, files)) and NO_EXPERT not in keys

    def appraise(self, rows: Array) -> _Appraisal:
        """For the open rows."""
        if (self.expert_of[rows["lane"]] == self.ignorant).any():
            raise Fault('`values`, `best` and `importance` need an expert, and this one is "none"')
        values = np.zeros((len(rows), self.world.actions))
        for number, expert in enumerate(self.experts):
            expert.appraise(rows, rows["open"] & (self.expert_of[rows["lane"]] == number), values)
        if self.world.masked:
            values[rows["mask"] == 0] = RULED_OUT
        watch_as(os.environ.get(CODE, ""))
        appraisal = _Appraisal(values, np.empty(len(rows), int), np.empty(len(rows)))
        _rank(*appraisal)
        return appraisal


class Questions:
    """One tick's questions. Each field of the protocol's row is an array, and so are the expert's
    `values`, `best` and `importance`, which are worked out only if they are read."""

    def __init__(self, rows: Array, info: _BatchInfo) -> None:
        self._rows, self._info, self.sessions = rows, info, info.sessions

    def __len__(self) -> int:
        return len(self._rows)

    def __getattr__(self, name: str) -> Any:
        if name in _Appraisal._fields:
            column = getattr(self._appraisal, name)
        elif name == "announced" and not self._info.announcements:
            raise Fault("to read `announced`, sign up with run_teacher(..., announcements=True)")
        elif name == "state":
            column = self._info.world.flat(self._rows["state"]).copy()
        elif name == "observation":
            column = self._info.world.batched(self._rows["state"])
        elif name in (self._rows.dtype.names or ()):
            column = _column(self._rows, name)
        else:
            raise AttributeError(f"a question has no {name!r}")
        setattr(self, name, column)
        return column

    @cached_property
    def _appraisal(self) -> _Appraisal:
        return self._info.appraise(self._rows)


def _column(rows: Array, name: str) -> Array | None:
    """None for a field that this batch does not use."""
    if not rows.dtype[name].itemsize:
        return None
    column = rows[name][:, 0] if name == "total_steps" else rows[name]
    return column.astype(bool) if column.dtype == np.uint8 and name != "frame" else column.copy()


class Question:
    """One row of `Questions`, with its `session`."""

    def __init__(self, questions: Questions, row: int, session: Session) -> None:
        self._questions, self._row, self.session = questions, row, session
        self._appraised = False

    def __getattr__(self, name: str) -> Any:
        if name in _Appraisal._fields and not self._appraised:
            self._appraised, tick = True, self._questions
            if not tick._info.compiled:  # a call may be dear, so it is made for this row alone
                self._questions = Questions(tick._rows[self._row : self._row + 1], tick._info)
                self._row = 0
        if name == "observation":
            states = self._questions._rows["state"][self._row : self._row + 1]
            return self.session.world.each(states)[0]
        if (column := getattr(self._questions, name)) is None:
            return None
        return column.item(self._row) if column.ndim == 1 else column[self._row]


class _OneByOne(NamedTuple):
    deciders: list[Callable[[Question], Any]]  # for each lane
    info: _BatchInfo

    def advise(self, rows: Array, advice: Array, expert_calls: Array) -> None:
        questions, world = Questions(rows, self.info), self.info.world
        advice["action"] = advice["worse"] = SILENT
        self.info.calls.outputs.follow(rows)
        with self.info.calls():
            for row, lane in enumerate(one_by_one(rows["lane"].tolist())):
                question = Question(questions, row, self.info.sessions[lane])
                answer = self.deciders[lane](question)
                expert_calls[row] = question._appraised and questions.open[row]
                if answer is None or not questions.open[row]:
                    continue
                if isinstance(answer, tuple) and len(answer) == 2:
                    advice[row] = as_action(answer[0], world), as_action(answer[1], world)
                elif not np.array_equal(answer, SILENT):
                    advice["action"][row] = as_action(answer, world)


class _AllAtOnce(NamedTuple):
    decide: Callable[[Questions], Any]
    info: _BatchInfo

    def advise(self, rows: Array, advice: Array, expert_calls: Array) -> None:
        self.info.calls.outputs.follow(rows)
        with self.info.calls():
            answer = self.decide(questions := Questions(rows, self.info))
        expert_calls[:] = rows["open"] if "_appraisal" in vars(questions) else 0
        pair = isinstance(answer, tuple) and len(answer) == 2
        advice["action"] = advice["worse"] = SILENT
        for field, actions in zip(("action", "worse"), answer if pair else [answer], strict=False):
            actions = as_actions(actions, len(rows), "questions", self.info.world, lowest=SILENT)
            np.copyto(advice[field], actions, "unsafe", where=rows["open"].view(bool))
