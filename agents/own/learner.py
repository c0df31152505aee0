"""A user's learner that drives a Gymnasium environment in a loop of its own.

That environment is the student's end of the protocol. It always holds one observation that has not
been answered: `step` answers it, and waits for the next.
"""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ...protocol import rows
from ...protocol.errors import Fault
from ...protocol.messages import Advise, Announce, Begin, End, Join, Kept, Observe, Step
from ...protocol.referee import bound_action
from ...protocol.support.seeds import keeping_global_generators, seed_global_generators, users_seed
from ...protocol.support.user_code import TO_BUILD, busy, takes
from ...protocol.transport.agent_loop import as_started_agent, batches
from ...protocol.transport.connection import Connection
from .session import Calls, Session, as_action
from .spaces import space_of


class _Head(NamedTuple):
    """`rows.OBSERVATION_HEAD`. numpy takes several times as long to read the fields of one row."""

    lane: int
    episode: int
    step: int
    terminated: bool
    truncated: bool
    success: bool
    evaluating: bool
    reward: float


_HEAD = struct.Struct("<Iii????d")


class SessionOver(BaseException):
    """Ends a learner's loop. It is no `Exception`, so that no library's handler swallows it."""


def run_learner(train: Callable[[LearnerEnv, Session], object]) -> None:
    """Study until the run ends, by calling `train(env, session)` once for each session."""
    with as_started_agent() as connection:
        for begin in batches(connection, "student", max_lanes=1):
            calls = Calls("student", begin, connection)
            (session,) = calls.sessions
            seed_global_generators(session.seed)
            connection.send(Join(begin.seq))
            env = LearnerEnv(connection, begin, calls)
            with suppress(SessionOver), busy(TO_BUILD):
                train(env, session)
            end = env._finish()
            connection.send(Kept(end.seq, calls.keep()))


class LearnerEnv(gymnasium.Env[Any, Any]):
    def __init__(self, connection: Connection, begin: Begin, calls: Calls) -> None:
        self.observation_space = space_of(begin.world.own_form)
        self.action_space = gymnasium.spaces.Discrete(begin.world.actions)
        seed = calls.sessions[0].seed  # learners explore with `action_space.sample()`
        self.action_space.seed(users_seed(seed, "actions"))
        self.observation_space.seed(users_seed(seed, "observations"))
        super().reset(seed=users_seed(seed, "environment"))
        self._connection, self._begin, self._outputs = connection, begin, calls.outputs
        self._row_type, self._may_ask = begin.observation_row, begin.brief.lanes[0].may_ask
        self._policy: Callable[..., Any] | None = None
        self._asks: Callable[[Any], Any] | None = None
        self._end: End | None = None
        self._played = 0  # steps
        self._was_reset_at_end = False
        self._receive()

    def act_with(self, policy: Callable[..., Any]) -> None:
        """Evaluations call `policy(observation)`, and pass `mask` too if it takes that."""
        self._policy, self._masked = policy, self._begin.world.masked and takes(policy, "mask")

    def ask_with(self, asks: Callable[[Any], Any]) -> None:
        """At each step, ask for advice if `asks(observation)` is true."""
        if not self._may_ask:
            raise Fault("env.ask_with needs `may_ask = true` in the student's settings")
        self._asks = asks

    def action_masks(self) -> Any:
        """Whether each action is allowed now."""
        mask = self._rows["mask"][0]
        return mask != 0 if len(mask) else np.ones(self._begin.world.actions, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """The experiment seeds the episodes, so `seed` has no effect on them."""
        super().reset(seed=seed)
        if self._end is None and self._ended:
            with busy(None):
                self._answer(0)
                self._receive()
        if self._end:
            # A loop that counts its steps resets after the last one, and then goes on to save.
            if self._was_reset_at_end:
                raise SessionOver
            self._was_reset_at_end = True
        elif self._seen.step:
            raise Fault(
                "env.reset was called in the middle of an episode. To shorten episodes, set "
                "task.step_cap or task.wrappers; to evaluate, give env.act_with the policy"
            )
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._end:
            raise SessionOver
        if self._ended:
            raise Fault("env.step was called after the episode had ended: call env.reset first")
        action, asks = self._checked(action), bool(self._asks and self._asks(self._observation()))
        with busy(None):
            taken, advised = self._answer(action, asks)
            self._receive()
        if self._end:  # as when only the start of a session is played
            raise SessionOver
        self._played += 1
        seen, info = self._seen, self._info() | {"action": taken, "advised": advised}
        if self._ended:
            info["is_success"] = seen.success
        return self._observation(), seen.reward, seen.terminated, seen.truncated, info

    def _answer(self, action: int, asks: bool = False) -> tuple[int, bool]:
        """Returns the action that is taken, and whether there was advice."""
        connection, seq, advised = self._connection, self._request.seq, False
        if self._request.announce:
            connection.send(Announce(seq, np.array([action, asks], "<i4").tobytes()))
            if not isinstance(reply := connection.receive(), Advise):
                raise connection.unexpected(reply, "advise")
            advice = np.frombuffer(reply.rows, rows.ADVICE)[0]
            seq, advised = reply.seq, bool(advice["action"] != rows.NO_ACTION)
            action = bound_action(action, advice)
        connection.send(Step(seq, action.to_bytes(4, "little")))
        return action, advised

    def _receive(self) -> None:
        """The next observation of training, after any evaluation that comes first."""
        if self._receive_one() and self._seen.evaluating:
            with keeping_global_generators():
                while True:
                    self._answer(0 if self._ended else self._evaluated_action())
                    if not (self._receive_one() and self._seen.evaluating):
                        break
        if self._end is None:
            self._outputs.episodes[0] = self._seen.episode
            self._outputs.steps[0] = self._seen.step

    def _receive_one(self) -> bool:
        request = self._connection.receive()
        if isinstance(request, End):
            self._end = request
        elif isinstance(request, Observe):
            self._request, self._rows = request, np.frombuffer(request.rows, self._row_type)
            self._seen = _Head._make(_HEAD.unpack_from(request.rows))
            self._ended = self._seen.terminated or self._seen.truncated
        else:
            raise self._connection.unexpected(request, "observe or end")
        return self._end is None

    def _evaluated_action(self) -> int:
        if self._policy is None:
            raise Fault(
                "an evaluation is due, and the learner has given no policy: call "
                "env.act_with(policy) before its loop, or set evaluate_every = 0"
            )
        with busy(TO_BUILD):
            mask = {"mask": self.action_masks()} if self._masked else {}
            return self._checked(self._policy(self._observation(), **mask))

    def _finish(self) -> End:
        """A loop may stop by itself after the session's last step, and no sooner."""
        begin = self._begin
        if self._end is None:
            unit, played = "steps", self._played
            if not begin.steps:
                unit, played = "episodes", self._seen.episode + self._ended
            if played < begin.episodes:
                raise Fault(
                    f"the learner's loop ended after {played:,} of the session's "
                    f"{begin.episodes:,} {unit}: let it run for session.{unit}, or for ever"
                )
            self._answer(0)
            self._receive()
        assert self._end is not None
        return self._end

    def _observation(self) -> Any:
        return self._begin.world.each(self._rows["state"])[0]

    def _info(self) -> dict[str, Any]:
        return (
            {"action_mask": self._rows["mask"][0].astype("i1")} if self._begin.world.masked else {}
        )

    def _checked(self, action: Any) -> int:
        """Libraries wrap one action in an array or a tensor."""
        single = hasattr(action, "shape") and math.prod(action.shape) == 1
        return as_action(action.item() if single else action, self._begin.world)
