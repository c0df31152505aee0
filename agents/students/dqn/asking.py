"""The published ways of asking for advice. Each measures a doubt, and asks when that is high.

`heads` is RCMP (da Silva et al. 2020). The two novelties are from Ilhan et al. (2020), `imitator`
is the asking of their advice imitation and reuse (2021), and `adaptive` is their threshold of 2022.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....protocol.support.arrays import Array, layout
from ....protocol.support.jit import kernel
from ....protocol.support.rng import STREAM, uniform
from ....protocol.support.seeds import derive_seed
from ...network import Layer
from .imitation import Clone
from .losses import DoubleQ, distillation, dropout, dropout_passes
from .networks import Design, Networks
from .replay import Transitions

WINDOW, SMALLEST_WINDOW = 10_000, 200


class Asker:
    def asks(self, lanes: Array, states: Array) -> Array:
        """For each lane. Only those in `lanes` count, and only they may be changed by it."""
        raise NotImplementedError

    def after_update(self, lanes: Array, batch: Transitions, steps: Array) -> None:
        """The Q-network has just learned from this batch."""

    def after_advice(self, lanes: Array, states: Array) -> None:
        pass


class ByHeads(Asker):
    def __init__(self, q: Networks, heads: int, actions: int, threshold: Array) -> None:
        self.q, self.doubt, self.threshold = q, _Disagreement(heads, actions), threshold

    def asks(self, lanes: Array, states: Array) -> Array:
        return self.q.read(self.doubt, lanes, states) > self.threshold


class ByStateNovelty(Asker):
    """It asks with the chance novelty / (2 × threshold)."""

    def __init__(self, design: Design, seeds: list[int], threshold: Array) -> None:
        self.networks = Networks(design, seeds, "novelty", alike=False)
        self.chance, self.threshold = Chance.of(seeds, "asking"), threshold

    def asks(self, lanes: Array, states: Array) -> Array:
        novelty = self.networks.read(distillation, lanes, states)
        asks: Array = novelty > 2 * self.threshold * self.chance.draw(lanes)
        return asks

    def after_update(self, lanes: Array, batch: Transitions, steps: Array) -> None:
        self.networks.learn(_on_first_states, lanes, batch.states)


class ByAdviceNovelty(ByStateNovelty):
    """Only the states in which it was advised become familiar."""

    def after_update(self, lanes: Array, batch: Transitions, steps: Array) -> None:
        pass

    def after_advice(self, lanes: Array, states: Array) -> None:
        self.networks.learn(distillation, lanes, states[:, None])


class ByImitator(Asker):
    def __init__(self, clone: Clone) -> None:
        self.clone = clone

    def asks(self, lanes: Array, states: Array) -> Array:
        return self.clone.opinions(lanes, states)[1] > self.clone.thresholds


class ByAdaptiveThreshold(Asker):
    """A twin of the Q-network, with dropout, asks when its doubt is high among its latest."""

    def __init__(self, design: Design, td: DoubleQ, seeds: list[int], quantile: Array) -> None:
        self.twin, self.loss = Networks(design, seeds, "twin"), _WithDropout(td)
        self.seeds = np.array(seeds) % 2**30
        doubts, counts = np.zeros((len(seeds), WINDOW), "f4"), np.zeros(len(seeds), int)
        self.window = Window(doubts, counts, np.zeros(len(seeds), bool), quantile)

    def asks(self, lanes: Array, states: Array) -> Array:
        self.window.rank_doubts(lanes, self.twin.read(_variance_in_passes, lanes, states))
        return self.window.high

    def after_update(self, lanes: Array, batch: Transitions, steps: Array) -> None:
        self.twin.learn(self.loss, lanes, (batch, (self.seeds + steps).astype("i4")))


class Window(NamedTuple):
    doubts: Array  # [lane]: a ring
    counts: Array
    high: Array
    quantile: Array

    @kernel
    def rank_doubts(self, lanes: Array, doubts: Array) -> None:
        for lane in range(len(lanes)):
            if lanes[lane]:
                known, lower = min(self.counts[lane], WINDOW), 0
                for place in range(known):
                    lower += self.doubts[lane, place] < doubts[lane]
                self.high[lane] = known < SMALLEST_WINDOW or lower > self.quantile[lane] * known
                self.doubts[lane, self.counts[lane] % WINDOW] = doubts[lane]
                self.counts[lane] += 1


class Chance(NamedTuple):
    lanes: Array

    @classmethod
    def of(cls, seeds: list[int], purpose: str) -> Chance:
        lanes = np.zeros(len(seeds), layout(("stream", *STREAM), ("drawn", "f8")))
        lanes["stream"][:, 0] = [derive_seed(seed, purpose) for seed in seeds]
        return cls(lanes)

    def draw(self, lanes: Array) -> Array:
        """A new number from [0, 1) for each of these lanes. The others keep theirs."""
        _draw(self.lanes, lanes)
        return self.lanes["drawn"]


@kernel
def _draw(lanes: Array, wanted: Array) -> None:
    for number, lane in enumerate(lanes):
        if wanted[number]:
            lane.drawn = uniform(lane.stream)


@dataclass(frozen=True)
class _Disagreement:
    heads: int
    actions: int

    def __call__(self, network: Design, layers: list[Layer], _: object, state: Any) -> Any:
        return network(layers, state).reshape(-1, self.actions)[: self.heads].var(0).mean()


@dataclass(frozen=True)
class _WithDropout:
    td: DoubleQ

    def __call__(
        self, network: Design, layers: list[Layer], target: list[Layer], batch: Any
    ) -> Any:
        transitions, seed = batch
        kept = dropout(network, seed, len(transitions.numbers))
        return self.td(network, layers, target, transitions, kept)


def _variance_in_passes(network: Design, layers: list[Layer], _: object, state: Any) -> Any:
    return dropout_passes(network, layers, state).var(0).mean()


def _on_first_states(network: Design, layers: list[Layer], fixed: list[Layer], states: Any) -> Any:
    return distillation(network, layers, fixed, states[0])
