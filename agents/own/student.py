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
    observation: Any = None  # the state in the environment's own form
    mask: Array | None = None  # with `task.mask`: whether each action is allowed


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


class OwnStudent(Protocol):
    """It may also have `asks(seen) -> bool`, which is called after `choose`."""

    def choose(self, seen: Seen) -> int: ...

    def learn(self, transition: Transition) -> None: ...


def run_student(student: Callable[[Session], OwnStudent], *, max_lanes: int | None = None) -> None:
    """Study until the run ends. `student` is made once for each `Session`."""
    with as_started_agent() as connection:
        serve_student(connection, lambda begin: BuiltStudent(_PerLane(student, begin)), max_lanes)


class _Move(NamedTuple):
    seen: Seen
    action: int
    advised: int | None = None
    worse: int | None = None


class _PerLane:
    def __init__(self, student: Callable[[Session], OwnStudent], begin: Begin) -> None:
        self.begin, self.calls = begin, Calls("student", begin)
        with self.calls(TO_CALL):
            self.learners = [student(session) for session in one_by_one(sessions_of(begin))]
        # The latest of each lane inside an episode: in training, and in evaluation.
        self.moves: dict[tuple[int, bool], _Move] = {}

    def announce(self, observations: Array, announcements: Array) -> None:
        with self.calls():
            announcements[:] = self._turns(observations)

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        steps["action"] = 0
        for i, lane in enumerate(observations[["lane", "evaluating"]].tolist()):
            if move := self.moves.get(lane):
                steps["action"][i] = action = bound_action(move.action, advice[i])
                heard = [None if said == NO_ACTION else said for said in advice[i].item()]
                self.moves[lane] = _Move(move.seen, action, *heard)

    def act(self, observations: Array, steps: Array) -> None:
        with self.calls():
            steps["action"] = [action for action, _ in self._turns(observations)]

    def _turns(self, observations: Array) -> list[tuple[int, bool]]:
        outcomes = observations[["lane", "reward", "terminated", "truncated"]].tolist()
        each = zip(seen_in(observations, self.begin), outcomes, strict=True)
        return [self._turn(seen, *outcome) for seen, outcome in one_by_one(each)]

    def _turn(
        self, seen: Seen, lane: int, reward: float, terminated: int, truncated: int
    ) -> tuple[int, bool]:
        """Learn from the step that led here. Then choose the next, and whether to ask."""
        learner, last = self.learners[lane], self.moves.pop((lane, seen.evaluating), None)
        if last and not seen.evaluating:
            outcome = (
                reward,
                seen.state,
                bool(terminated),
                bool(truncated),
                last.advised,
                last.worse,
            )
            own_forms = last.seen.observation, seen.observation, seen.mask
            learner.learn(Transition(last.seen.state, last.action, *outcome, *own_forms))
        if terminated or truncated:
            return 0, False
        move = _Move(seen, as_action(learner.choose(seen), self.begin.world))
        self.moves[lane, seen.evaluating] = move
        # Even in a tick with no announcements, since which ticks have them depends on other lanes.
        may_ask = self.begin.brief.lanes[lane].may_ask and not seen.evaluating
        return move.action, bool(may_ask and hasattr(learner, "asks") and learner.asks(seen))


def seen_in(rows: Array, begin: Begin) -> list[Seen]:
    """Each row as copies, which a student may keep."""
    world, absent = begin.world, [None] * len(rows)
    columns = (
        world.flat(rows["state"]).copy(),
        rows["episode"].tolist(),
        rows["step"].tolist(),
        (rows["evaluating"] != 0).tolist(),
        rows["successors"].copy() if begin.look_ahead else absent,
        rows["goals"] != 0 if begin.look_ahead else absent,
        world.each(rows["state"]),
        rows["mask"] != 0 if world.masked else absent,
    )
    return list(map(Seen._make, zip(*columns, strict=True)))
