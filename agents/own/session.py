"""What a user's agent is told before it starts, and how its answers are checked."""

import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.errors import Fault
from ...protocol.messages import Begin
from ...protocol.rules import KNOWN_ACTION
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.file_watch import CODE, watch_as
from ...protocol.support.seeds import seed_global_generators
from ...protocol.support.user_code import TO_BUILD, ChanceGuard, busy, one_by_one
from ...protocol.transport.connection import Connection
from ...protocol.world import World
from .outputs import Outputs


@dataclass
class Session:
    number: int
    seed: int
    budget: int
    episodes: int | None  # None where its length is in `steps`
    world: World
    options: dict[str, Any]
    steps: int | None
    label: str  # of its condition
    _outputs: Outputs = field(repr=False)
    _lane: int = field(repr=False)

    @property
    def folder(self) -> Path:
        """Empty at first. What it holds when the session ends is kept in the run's folder."""
        return self._outputs.folder(self._lane)

    def log(self, **measures: float) -> None:
        """Add numbers to the run's table `measures`, at the present step."""
        for name, value in measures.items():
            self._outputs.log(self._lane, name, value)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Draw from this alone, and results will not depend on how sessions are batched."""
        return np.random.default_rng(self.seed)


class Calls:
    """Wraps a batch's calls into a user's agent, which may use a global generator.

    A session that has the process to itself gets them seeded. Among other sessions, the first draw
    stops the batch, and the orchestrator then plays this program one session at a time.
    """

    def __init__(self, role: str, begin: Begin, connection: Connection) -> None:
        watch_as(os.environ.get(CODE, ""))
        if begin.alone is True:
            seed_global_generators(begin.brief.lanes[0].seed)
        self.guard = ChanceGuard(role) if begin.alone is False else None
        self.outputs, self.finishing = Outputs(connection, len(begin.brief.lanes)), list[Any]()
        episodes, steps = (None, begin.steps) if begin.steps else (begin.episodes, None)
        self.sessions = []
        for lane, own in enumerate(begin.brief.lanes):
            settings = begin.brief.agents[own.agent].settings
            given = begin.world, settings.get("options", {}), steps, settings.get("label", "")
            session = Session(
                own.session, own.seed, own.budget, episodes, *given, self.outputs, lane
            )
            self.sessions.append(session)

    @contextmanager
    def __call__(self, allowance: float = 0.0) -> Iterator[None]:
        with busy(allowance):
            yield
        if self.guard:
            self.guard.check()

    def finish_later(self, agents: Sequence[Any]) -> None:
        """Those that have a method `finish` are told when the batch is over."""
        self.finishing = [agent for agent in agents if hasattr(agent, "finish")]
        if self.finishing:
            self.outputs.promise()

    def keep(self) -> Arrays:
        with self(TO_BUILD):
            for agent in one_by_one(self.finishing):
                agent.finish()
            return self.outputs.keep()


def as_action(answer: Any, world: World) -> int:
    """numpy would quietly turn True, 1.5 or NaN into some action."""
    whole = isinstance(answer, int | np.integer) and not isinstance(answer, bool)
    if not (whole and 0 <= answer < world.actions):
        raise not_an_action(answer, world)
    return operator.index(answer)


def as_actions(answer: Any, count: int, rows: str, world: World, lowest: int) -> Array:
    actions = np.asarray(answer)
    if actions.shape != (count,):
        raise Fault(f"{count} {rows} need as many answers (got {actions!r:.80})")
    whole = actions.dtype.kind in "iu"
    if not (whole and actions.min() >= lowest and actions.max() < world.actions):
        raise not_an_action(actions, world)
    return actions


def not_an_action(answer: Any, world: World) -> Fault:
    return Fault(
        f"{KNOWN_ACTION} "
        f"(expected a whole number from 0 to {world.actions - 1}, got {answer!r:.80})",
        rule=KNOWN_ACTION,
    )
