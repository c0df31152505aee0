"""Advise where the announced action would lose the most, by the expert's values.

The threshold paces itself, so nothing has to be tuned. It rises at each piece of advice and sinks
in between, and so settles where one step in `every` is advised. It sinks more slowly as the budget
runs out, which keeps some pieces for the mistakes that come late.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta

from ...protocol.support.arrays import Array, Record, layout
from ...protocol.support.jit import kernel
from ...protocol.support.settings import NotNegative
from ...protocol.world import World
from ..td import best_action
from .base import LaneConfig, TeacherSettings, column

RISE = 1.15  # of the threshold, at each piece

_LANE = layout(("threshold", "f8"), ("every", "f8"), ("budget", "f8"), ("paced", "?"))


class WhenRegretted(NamedTuple):
    lanes: Array

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        lane = self.lanes[place]
        regret = values[best_action(values)] - values[asked.announced]
        advises = regret > lane.threshold
        if lane.paced:
            if advises:
                lane.threshold = (lane.threshold or regret) * RISE
            lane.threshold /= RISE ** (asked.remaining / lane.budget / lane.every)
        return bool(advises)


class Regret(TeacherSettings, frozen=True, kw_only=True):
    every: Annotated[float, Meta(ge=1, le=10**9)] = 20.0  # steps for each piece, at first
    threshold: NotNegative | None = None  # a fixed one, in place of the pace

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> WhenRegretted:
        lanes = np.zeros(len(configs), _LANE)
        lanes["threshold"] = [config.settings.threshold or 0.0 for config in configs]
        lanes["paced"] = [config.settings.threshold is None for config in configs]
        lanes["every"], lanes["budget"] = column(configs, "every"), [c.budget for c in configs]
        return WhenRegretted(lanes)

    def uses_announcements(self) -> bool:
        return True
