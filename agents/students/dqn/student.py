"""Double DQN, one tick at a time, with a choice of ways to use and to seek advice.

It has up to two policies, between which `handover` chooses. Its own is greedy in the Q-network. The
other is fitted to the advice: a second network that imitates it, or a further head of the Q-network
that also keeps advised actions a margin ahead.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ....protocol import rows
from ....protocol.support.arrays import Array
from ....protocol.support.jit import bind
from ....protocol.world import World
from ...network import Layer
from .actor import ADVISED, LEARNS, LEARNS_WITH_MARGIN, READS_IMITATOR, READS_Q, TRAINING, Actor
from .asking import Asker, Chance
from .imitation import Clone, Fitted
from .losses import DoubleQ, WithMargin, averaged_outputs
from .networks import Design, Networks

BURST, REHEARSED = 10, 16  # updates with the margin at each new piece, and pieces in each update


@dataclass(frozen=True)
class QValues:
    """[policy, action]: the mean of its own heads, and then any head with a margin."""

    heads: int
    actions: int

    def __call__(self, network: Design, layers: list[Layer], _: object, state: Any) -> Any:
        values = network(layers, state).reshape(-1, self.actions)
        return jnp.concatenate([values[: self.heads].mean(0)[None], values[self.heads :]])


@dataclass
class DqnStudent:
    world: World
    actor: Actor
    q: Networks
    q_values: QValues
    td: DoubleQ
    with_margin: WithMargin | None
    imitator: Fitted | None
    clone: Clone | None
    reuse: Reuse | None
    asker: Asker | None

    def __post_init__(self) -> None:
        self.kernels, self.replay = bind(self.actor), bind(self.actor.replay)
        self.pieces = bind(self.actor.pieces)
        self.rehearsed = self.actor.pieces.blank_examples(1, REHEARSED)
        self.flags = list(self.actor.flags)
        self.silence = np.full(len(self.actor.lanes), rows.NO_ACTION, rows.ADVICE)

    def announce(self, observations: Array, announcements: Array) -> None:
        announcements["asks"] = self.intend(observations)
        announcements["action"] = self.actor.actions[: len(observations)]

    def act(self, observations: Array, steps: Array) -> None:
        self.intend(observations)
        self.kernels.obey(observations, self.silence, steps)

    def follow(self, observations: Array, advice: Array, steps: Array) -> None:
        if not self.kernels.obey(observations, advice, steps):
            return
        advised = self.flags[ADVISED]
        if self.imitator:
            self.imitator.fit(advised)
        if self.with_margin and (begun := advised & (self.actor.lanes["steps"] > 0)).any():
            for _ in range(BURST):
                self.replay.draw_batches(begun)
                self.learn_with_margin(begun, with_latest=True)
        if self.asker:
            self.asker.after_advice(advised, self.actor.states)

    def intend(self, observations: Array) -> Array | bool:
        """Learn from the steps that led here, and choose the next. Returns which rows ask."""
        actor, flags = self.actor, self.flags
        actor.states[observations["lane"]] = self.world.flat(observations["state"])
        due = self.kernels.take_steps(observations)

        if due & 1 << LEARNS:
            self.q.learn(self.td, flags[LEARNS], actor.replay.batch)
        if due & 1 << LEARNS_WITH_MARGIN:
            self.learn_with_margin(flags[LEARNS_WITH_MARGIN], with_latest=False)

        if due & 1 << READS_Q:
            values = self.q.read(self.q_values, flags[READS_Q], actor.states)
            actor.values[:, : values.shape[1]] = values
        if self.imitator and due & 1 << READS_IMITATOR:
            networks = self.imitator.networks
            actor.values[:, -1] = networks.read(
                averaged_outputs, flags[READS_IMITATOR], actor.states
            )
        self.kernels.choose_actions(observations)

        if self.clone:
            self.clone.refit(flags[TRAINING], actor.lanes["steps"])
        if self.reuse:
            self.reuse.replace_actions(observations, actor)
        return self.ask(self.asker)[observations["lane"]] if self.asker else False

    def learn_with_margin(self, lanes: Array, with_latest: bool) -> None:
        assert self.with_margin
        self.pieces.draw_pieces(lanes, self.rehearsed, with_latest)
        batch = self.actor.replay.batch, self.rehearsed, self.actor.weights
        self.q.learn(self.with_margin, lanes, batch)

    def ask(self, asker: Asker) -> Array:
        """Once the budget is spent, the measure of doubt is left alone."""
        actor, flags = self.actor, self.flags
        hopeful = actor.handover.lanes["advice_left"] > 0
        if (learned := hopeful & (flags[LEARNS] | flags[LEARNS_WITH_MARGIN])).any():
            asker.after_update(learned, actor.replay.batch, actor.lanes["steps"])
        hopeful &= flags[TRAINING]
        return hopeful & asker.asks(hopeful, actor.states) if hopeful.any() else hopeful


class Reuse:
    """In some episodes, the clone acts wherever it is sure (Ilhan et al. 2021)."""

    SHARES, CHANCES = (0.1, 0.5), (0.5, 0.1)  # of the session, and of such an episode by then

    def __init__(self, clone: Clone, seeds: list[int]) -> None:
        self.clone, self.chance = clone, Chance.of(seeds, "reuse")
        self.enabled = np.zeros(len(seeds), bool)

    def replace_actions(self, observations: Array, actor: Actor) -> None:
        lanes, training = observations["lane"], actor.flags[TRAINING]
        if not observations["step"].all():
            starting = np.zeros_like(training)
            starting[lanes] = training[lanes] & (observations["step"] == 0)
            chances = np.interp(1 - actor.weights, self.SHARES, self.CHANCES)
            self.enabled[starting] = (self.chance.draw(starting) < chances)[starting]
        if (wanted := training & self.enabled & (self.clone.pieces_at_fit > 0)).any():
            logits, doubts = self.clone.opinions(wanted, actor.states)
            sure, logits = (wanted & (doubts <= self.clone.thresholds))[lanes], logits[lanes]
            if observations["mask"].size:
                logits = np.where(observations["mask"], logits, -np.inf)
            actor.actions[: len(lanes)][sure] = logits[sure].argmax(1)
