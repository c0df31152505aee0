"""A user's student: a class that chooses actions and learns from transitions, in one session."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ...protocol.messages import Begin
from ...protocol.referee import bound_action
from ...protocol.roles import BuiltStudent
from ...protocol.rows import NO_ACTION
from ...protocol.support.arrays import Array
from ...protocol.support.user_code import TO_CALL, one_by_one
from ...protocol.transport.agent_loop import as_started_agent, serve_student
from .session import Calls, Session, as_action, sessions_of


class Seen(NamedTuple):
    state: Array
    episode: int
    step: int
    evaluating: bool  # be greedy, and change nothing
    successors: Array | None  # with `look_ahead`: the state after each action
    goals: Array | None  # and whether that is a success


class Transition(NamedTuple):
    state: Array
    action: int  # the one taken
    reward: float
    next_state: Array
    terminated: bool
    truncated: bool
    advised: int | None
    worse: int | None  # if the advice was a pair


class OwnStudent(Protocol):
    """It may also have `asks(seen) -> bool`, which is called after `choose`."""

    def choose(self, seen: Seen) -> int: ...

    def learn(self, transition: Transition) -> None: ...


def run_student(student: Callable[[Session], OwnStudent], *, max_lanes: int | None = None) -> None:
    """Study until the run ends. `student` is made once for each `Session`."""
    with as_started_agent() as connection:
        serve_student(connection, lambda begin: BuiltStudent(_PerLane(student, begin)), max_lanes)


class _Move(NamedTuple):
    state: Array
    action: int
    advised: int | None = None
    worse: int | None = None


class _PerLane:
    def __init__(self, student: Callable[[Session], OwnStudent], begin: Begin) -> None:
        self.begin, self.calls = begin, Calls("student", begin)
        with self.calls(TO_CALL):
            self.learners = [student(session) for session in one_by_one(sessions_of(begin))]
        self.moves: dict[int, _Move] = {}  # the latest of each lane that is inside an episode

    def announce(self, observations: Array, announcements: Array) -> None:
        with self.calls():
            announcements[:] = [self._turn(row) for row in one_by_one(observations)]

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        steps["action"] = 0
        for i, lane in enumerate(observations["lane"].tolist()):
            if move := self.moves.get(lane):
                steps["action"][i] = action = bound_action(move.action, advice[i])
                heard = [None if said == NO_ACTION else said for said in advice[i].item()]
                self.moves[lane] = _Move(move.state, action, *heard)

    def act(self, observations: Array, steps: Array) -> None:
        with self.calls():
            steps["action"] = [self._turn(row)[0] for row in one_by_one(observations)]

    def _turn(self, row: Any) -> tuple[int, bool]:
        """Learn from the step that led here. Then choose the next, and whether to ask."""
        lane, episode, step, terminated, truncated, _, evaluating, reward, state, *ahead = (
            row.item()
        )
        learner, state, last = self.learners[lane], state.copy(), self.moves.pop(lane, None)
        if last and not evaluating:
            outcome = reward, state, bool(terminated), bool(truncated)
            learner.learn(Transition(last.state, last.action, *outcome, last.advised, last.worse))
        if terminated or truncated:
            return 0, False
        successors, goals = (ahead[0].copy(), ahead[1].astype(bool)) if ahead else (None, None)
        seen = Seen(state, episode, step, bool(evaluating), successors, goals)
        self.moves[lane] = move = _Move(state, as_action(learner.choose(seen), self.begin.world))
        # Even in a tick with no announcements, since which ticks have them depends on other lanes.
        may_ask = self.begin.brief.lanes[lane].may_ask and not evaluating
        return move.action, bool(may_ask and hasattr(learner, "asks") and learner.asks(seen))
