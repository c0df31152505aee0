"""What a way of training a teacher provides, and what it works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ...agents.teachers.base import Learner
from ...protocol.support.arrays import Array, Arrays
from ..execution.batching import Packing, pack
from ..execution.pairings import File, Pairing, SessionConfig, refs_in, sessions_in
from ..execution.worker import Worker
from .context import RunContext


@dataclass(frozen=True)
class Training[Kind: Learner]:
    config: SessionConfig
    pairing: Pairing
    name: str
    lanes: int | None = None
    stage: int = 0
    state: Arrays = field(default_factory=dict)

    @property
    def teacher(self) -> Kind:
        return cast(Kind, self.pairing.teacher.settings)

    def score(
        self, worker: Worker, policies: Sequence[Arrays], sessions: range, purpose: str
    ) -> Array:
        """Each policy's mean reward an episode, as lanes that meet the same students."""
        config = replace(self.config, purpose=f"{self.config.purpose}, {purpose}")
        taught = [self.pairing.given(policy=File(str(n), p)) for n, p in enumerate(policies)]
        sets = [sessions_in(pairing, sessions, tag) for tag, pairing in enumerate(taught)]
        packing = Packing("fused", self.lanes)
        rewards: dict[tuple[int, int], float] = {}
        for batch, transport in pack(config, sets, packing, 1, worker.max_lanes):
            rewards |= worker.play(config, refs_in(sets, batch), transport).means("reward")
        return np.array([np.mean([rewards[i, n] for n in sessions]) for i in range(len(taught))])


class Trainer(NamedTuple):
    stages: Callable[[Any], list[int]]  # from the teacher's settings, the sessions of each stage
    start: Callable[[RunContext, Training[Any]], Arrays]  # the first state
    advance: Callable[[Worker, Training[Any]], Arrays]  # the next; after the last stage, the policy
