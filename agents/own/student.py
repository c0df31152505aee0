"""A user's student: a class that chooses actions and learns from transitions."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent
from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array, layout
from ...protocol.support.user_code import TO_BUILD, TO_CALL, one_by_one
from ...protocol.transport.agent_loop import as_started_agent, serve_student
from .session import Calls, as_action, as_actions


class Seen(NamedTuple):
    state: Array
    episode: int
    step: int
    evaluating: bool  # be greedy, and change nothing
    successors: Array | None  # with `look_ahead`: the state after each action
    goals: Array | None  # and whether that is a success
    observation: Any = None  # the state in the environment's own form
    mask: Array | None = None  # with `task.mask`: whether each action is allowed
    lane: Any = None  # when batched: the places of the rows' sessions


class Transition(NamedTuple):
    state: Array
    action: int  # the one taken
    reward: float
    next_state: Array
    terminated: bool
    truncated: bool
    advised: int | None
    worse: int | None  # if the advice was a pair
    observation: Any = None
    next_observation: Any = None
    next_mask: Array | None = None
    lane: Any = None


class OwnStudent(Protocol):
    """It may also have `asks(seen) -> bool`, which is called after `choose`, and `finish()`."""

    def choose(self, seen: Seen) -> int: ...

    def learn(self, transition: Transition) -> None: ...


def run_student(
    student: Callable[[Any], OwnStudent], *, batched: bool = False, max_lanes: int | None = None
) -> None:
    """Study until the run ends. `student` is made once for each `Session`.

    With `batched`, it is made once with all the sessions of a batch, and each field of what it is
    shown is an array with a row for each session that plays.
    """
    with as_started_agent() as connection:

        def build(begin: Begin) -> BuiltStudent:
            calls = Calls("student", begin, connection)
            with calls(TO_CALL):
                given = [calls.sessions] if batched else calls.sessions
                made = [student(own) for own in one_by_one(given)]
            calls.finish_later(made)
            learners = _AllAtOnce(made[0], begin) if batched else _OneByOne(made, begin)
            return BuiltStudent(_Role(learners, begin, calls), calls.keep)

        serve_student(connection, build, max_lanes)


_MOVE = layout(("action", "i8"), ("advised", "i8"), ("worse", "i8"))


class _Role:
    def __init__(self, learners: _OneByOne | _AllAtOnce, begin: Begin, calls: Calls) -> None:
        self.learners, self.calls = learners, calls
        self.may_ask = np.array([lane.may_ask for lane in begin.brief.lanes])
        # The latest of each lane in training.
        self.last = np.zeros(len(self.may_ask), begin.observation_row)
        self.moves = np.zeros(len(self.may_ask), _MOVE)

    def announce(self, observations: Array, announcements: Array) -> None:
        announcements["asks"] = self._intend(observations)
        announcements["action"] = self.intended

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        steps["action"] = self.intended
        for row in np.flatnonzero(advice["action"] != NO_ACTION):
            steps["action"][row] = action = bound_action(self.intended[row], advice[row])
            self.moves[observations["lane"][row]] = action, *advice[row].item()

    def act(self, observations: Array, steps: Array) -> None:
        self._intend(observations)
        steps["action"] = self.intended

    def _intend(self, rows: Array) -> Array:
        """Learn from the steps that led here. Then choose the next. Returns which rows ask."""
        training = rows["evaluating"] == 0
        self.calls.outputs.follow(trained := rows[training])
        if len(after := trained[trained["step"] > 0]):
            with self.calls(TO_BUILD):  # an update may take long
                self.learners.learn(self.last[after["lane"]], self.moves[after["lane"]], after)

        playing = (rows["terminated"] | rows["truncated"]) == 0
        self.intended, asks = np.zeros(len(rows), int), np.zeros(len(rows), bool)
        if playing.any():
            # Even in a tick with no announcements, since which have them depends on other lanes.
            may_ask = (self.may_ask[rows["lane"]] & training)[playing]
            with self.calls():
                self.intended[playing], asks[playing] = self.learners.choose(rows[playing], may_ask)
        lanes = trained["lane"]
        self.last[lanes], self.moves[lanes] = trained, (0, NO_ACTION, NO_ACTION)
        self.moves["action"][lanes] = self.intended[training]
        return asks


class _AllAtOnce(NamedTuple):
    student: Any
    begin: Begin

    def learn(self, before: Array, moves: Array, after: Array) -> None:
        self.student.learn(_transitions(before, moves, after, self.begin.world.batched, self.begin))

    def choose(self, rows: Array, may_ask: Array) -> tuple[Array, Array]:
        seen = _seen(rows, self.begin.world.batched, self.begin)
        actions = as_actions(
            self.student.choose(seen), len(rows), "rows", self.begin.world, lowest=0
        )
        asking = may_ask.any() and hasattr(self.student, "asks")
        return actions, may_ask & (asking and np.asarray(self.student.asks(seen), bool))


class _OneByOne(NamedTuple):
    students: list[Any]  # for each lane
    begin: Begin

    def learn(self, before: Array, moves: Array, after: Array) -> None:
        columns = _transitions(before, moves, after, self.begin.world.each, self.begin)
        heard = {
            name: [None if said == NO_ACTION else said for said in moves[name].tolist()]
            for name in ("advised", "worse")
        }
        for transition in one_by_one(_each(columns._replace(**heard))):  # type: ignore[arg-type]
            self.students[transition.lane].learn(transition)

    def choose(self, rows: Array, may_ask: Array) -> tuple[list[int], list[bool]]:
        actions, asks, world = [], [], self.begin.world
        for seen, may in zip(
            one_by_one(_each(_seen(rows, world.each, self.begin))), may_ask, strict=True
        ):
            student = self.students[seen.lane]
            actions.append(as_action(student.choose(seen), world))
            asks.append(bool(may and hasattr(student, "asks") and student.asks(seen)))
        return actions, asks


def _seen(rows: Array, own_form: Callable[[Array], Any], begin: Begin) -> Seen:
    """As columns of copies, which a student may keep."""
    columns: list[Any] = [
        begin.world.flat(rows["state"]).copy(),
        rows["episode"].astype(int),
        rows["step"].astype(int),
        rows["evaluating"] != 0,
        rows["successors"].copy() if begin.look_ahead else None,
        rows["goals"] != 0 if begin.look_ahead else None,
        own_form(rows["state"]),
        rows["mask"] != 0 if begin.world.masked else None,
        rows["lane"].astype(int),
    ]
    return Seen._make(columns)


def _transitions(
    before: Array, moves: Array, after: Array, own_form: Callable[[Array], Any], begin: Begin
) -> Transition:
    columns: list[Any] = [
        begin.world.flat(before["state"]).copy(),
        moves["action"].copy(),
        after["reward"].copy(),
        begin.world.flat(after["state"]).copy(),
        after["terminated"] != 0,
        after["truncated"] != 0,
        moves["advised"].copy(),
        moves["worse"].copy(),
        own_form(before["state"]),
        own_form(after["state"]),
        after["mask"] != 0 if begin.world.masked else None,
        after["lane"].astype(int),
    ]
    return Transition._make(columns)


def _each(columns: Any) -> list[Any]:
    """The rows of a `Seen` or a `Transition`, with plain numbers."""
    absent = [None] * len(columns.lane)
    plain = (
        absent if own is None else own.tolist() if getattr(own, "ndim", 0) == 1 else own
        for own in columns
    )
    return list(map(columns._make, zip(*plain, strict=True)))
