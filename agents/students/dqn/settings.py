"""The neural student's settings. This module imports no JAX, so that any process can read them."""

import math
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from ....protocol.errors import BadInput
from ....protocol.messages import Begin
from ....protocol.roles import BuiltStudent
from ....protocol.support.settings import Count, NotNegative, Number, Positive, Share, require
from ....protocol.support.user_code import TO_BUILD, busy
from ....protocol.world import World
from ...network import Inputs
from ..base import StudentSettings
from .replay import slot_type, state_dtype

MAX_PIECES = 100_000  # past this, a new piece takes the oldest one's place
Units = Annotated[int, Meta(ge=1, le=8192)]

PRESETS: dict[str, dict[str, Any]] = {
    "rcmp": {"ask": "heads", "advice": "informed"},
    "state-novelty": {"ask": "state-novelty", "advice": "informed"},
    "advice-novelty": {"ask": "advice-novelty", "advice": "informed"},
    "air": {"ask": "imitator", "advice": "reuse"},
    "sua": {"ask": "adaptive", "advice": "informed"},
}
ASKING: dict[str, dict[str, Any]] = {
    "heads": {"heads": 5, "ask_threshold": 1e-3},
    "state-novelty": {"ask_threshold": 1e-3},
    "advice-novelty": {"ask_threshold": 1e-4},
    "adaptive": {"ask_threshold": 0.7},
}


class Dqn(StudentSettings, frozen=True, kw_only=True):
    compiled: ClassVar[bool] = False
    can_be_saved: ClassVar[bool] = True
    swept_as_lists: ClassVar[tuple[str, ...]] = ("hidden",)
    most_lanes: ClassVar[int] = 32  # more are no faster, and a killed run loses its batches

    preset: Literal["none", "rcmp", "state-novelty", "advice-novelty", "air", "sua"] = "none"
    hidden: Units | Annotated[list[Units], Meta(min_length=1, max_length=16)] = field(
        default_factory=lambda: [64, 64]
    )
    filters: Annotated[int, Meta(ge=1, le=256)] = 16  # of the first convolution; a second has twice
    learning_rate: Annotated[float, Meta(gt=0, le=1e6)] = 1e-3
    batch_size: Annotated[int, Meta(ge=1, le=8192)] = 64
    train_every: Count = 2
    learning_starts: Annotated[int, Meta(ge=0, le=10**9)] = 500
    buffer_size: Annotated[int, Meta(ge=3, le=10**8)] = 100_000
    target_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01
    gamma: Share = 0.99
    n_steps: Annotated[int, Meta(ge=1, le=100)] = 3
    epsilon: Share = 0.05
    exploration: Share = 0.1  # of the session, over which epsilon falls from 1
    reward_scale: Positive = 0.1
    centre: list[Number] | None = None  # see `Inputs.of`
    spread: list[NotNegative] | None = None
    snapshot: Literal["last", "best"] = "last"  # the policy that is saved; best: as evaluated

    advice: Literal["imitate", "margin", "informed", "reuse"] = "imitate"
    margin: Positive = 0.1
    imitation_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01
    imitation_decay: NotNegative = 0.005

    ask: Literal["never", "heads", "state-novelty", "advice-novelty", "imitator", "adaptive"] = (
        "never"
    )
    ask_threshold: NotNegative = 0.0
    heads: Annotated[int, Meta(ge=1, le=64)] = 1
    sure_quantile: Share = 0.9  # of the clone's doubts, for "imitator" and "reuse"

    def __post_init__(self) -> None:
        if self.ask == "heads" and self.heads < 2:
            raise ValueError('ask = "heads" needs at least 2 heads')
        if self.ask == "adaptive" and self.ask_threshold > 1:
            raise ValueError('with ask = "adaptive", ask_threshold is a quantile, from 0 to 1')

    @classmethod
    def presets(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        preset = PRESETS.get(str(table.get("preset")), {})
        return preset | ASKING.get(str({**preset, **table}.get("ask")), {})

    @classmethod
    def suited(cls, world: World) -> dict[str, dict[str, Any]]:
        steps = 50_000 if world.is_vector else 100_000
        return {
            "experiment": {"steps": steps, "sessions": 10, "tuning_sessions": 2},
            "beginner": {"kind": "dqn"},
            "expert.learned": {"learners": 2, "steps": 5 * steps},
        }

    def resolved(self, folder: Path) -> Self:
        for module in ("jax", "optax"):
            require(module, "the student 'dqn'", "neural")
        return self

    def default_name(self, kind: str) -> str:
        return kind if self.preset == "none" else self.preset

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        with busy(TO_BUILD):
            from .build import build_student

            return build_student(lanes, begin)

    @property
    def layers(self) -> list[int]:
        return self.hidden if isinstance(self.hidden, list) else [self.hidden]

    @property
    def has_margin(self) -> bool:
        return self.advice == "margin"

    @property
    def all_heads(self) -> int:
        return self.heads + self.has_margin

    def inputs(self, world: World) -> Inputs:
        """With no survey to go by, states are taken to be spread evenly within their bounds."""
        if not world.is_vector:
            return Inputs.of(world, [], self.spread or [1.0] * len(world.own_form.leaves()))
        centre, spread = world.low + world.span / 2, world.span / math.sqrt(12)
        return Inputs.of(world, self.centre or centre.tolist(), self.spread or spread.tolist())

    def slots(self, steps: int) -> int:
        """An episode's start takes a slot too."""
        return min(self.buffer_size, 2 * steps + 1)

    def pieces(self, budget: int) -> int:
        return (
            0 if self.advice == "informed" and self.ask != "imitator" else min(budget, MAX_PIECES)
        )

    def batch_key(self) -> Hashable:
        return repr(replace(self, name="", ask_threshold=0.0, sure_quantile=0.0))

    def check_fits(self, world: World) -> None:
        count = world.dimensions if world.is_vector else len(world.own_form.leaves())
        for key, given in (("centre", self.centre), ("spread", self.spread)):
            if given and len(given) != count:
                raise BadInput(f"student {self.name!r}: {key} needs {count} numbers on this task")

    def bytes_per_lane(self, world: World, budget: int, steps: int) -> int:
        state = world.dimensions * state_dtype(world).itemsize
        sizes = self.inputs(world).sizes(self.filters, self.layers, world.actions * self.all_heads)
        networks = 1 + (self.advice in ("imitate", "reuse")) + (self.ask not in ("never", "heads"))
        # Each weight has a second copy and two moments, and all are on the host once, at the start.
        weights = networks * 8 * 4 * int(sum(map(np.prod, sizes)))
        batches = 2 * self.batch_size + 1000  # the rest are batches of advice
        replay = self.slots(steps) * (state + slot_type(world).itemsize)
        return weights + replay + (self.pieces(budget) + batches) * (state + world.actions)

    def keeping_best(self) -> Self:
        return replace(self, snapshot="best")

    def asks(self) -> bool:
        return self.ask != "never"
