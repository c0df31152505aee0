"""What a user's agent is told before it starts, and how its answers are checked."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...protocol.errors import Fault
from ...protocol.messages import Begin
from ...protocol.rules import KNOWN_ACTION
from ...protocol.support.file_watch import CODE, watch_as
from ...protocol.support.seeds import seed_global_generators
from ...protocol.support.user_code import ChanceGuard, busy
from ...protocol.world import World


@dataclass
class Session:
    number: int
    seed: int
    budget: int
    episodes: int | None  # None where its length is in `steps`
    world: World
    options: dict[str, Any]
    steps: int | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        """Draw from this alone, and results will not depend on how sessions are batched."""
        return np.random.default_rng(self.seed)


def sessions_of(begin: Begin) -> list[Session]:
    options = [spec.settings.get("options", {}) for spec in begin.brief.agents]
    episodes, steps = (None, begin.steps) if begin.steps else (begin.episodes, None)
    return [
        Session(n.session, n.seed, n.budget, episodes, begin.world, options[n.agent], steps)
        for n in begin.brief.lanes
    ]


class Calls:
    """Wraps each tick's calls into a user's agent, which may use a global generator.

    A session that has the process to itself gets them seeded. Among other sessions, the first draw
    stops the batch, and the orchestrator then plays this program one session at a time.
    """

    def __init__(self, role: str, begin: Begin) -> None:
        watch_as(os.environ.get(CODE, ""))
        if begin.alone is True:
            seed_global_generators(begin.brief.lanes[0].seed)
        self.guard = ChanceGuard(role) if begin.alone is False else None

    @contextmanager
    def __call__(self, allowance: float = 0.0) -> Iterator[None]:
        with busy(allowance):
            yield
        if self.guard:
            self.guard.check()


def as_action(answer: Any, world: World) -> int:
    """numpy would quietly turn True, 1.5 or NaN into some action."""
    whole = isinstance(answer, int | np.integer) and not isinstance(answer, bool)
    if not (whole and 0 <= answer < world.actions):
        raise not_an_action(answer, world)
    return operator.index(answer)


def not_an_action(answer: Any, world: World) -> Fault:
    return Fault(
        f"{KNOWN_ACTION} "
        f"(expected a whole number from 0 to {world.actions - 1}, got {answer!r:.80})",
        rule=KNOWN_ACTION,
    )
