"""Policies that are fitted to the advice: ours, and the clone of Ilhan et al. (2021)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ....protocol.support.arrays import Array
from ....protocol.support.jit import bind
from ....protocol.support.user_code import TO_CALL, busy, one_by_one
from ...network import Layer
from .losses import Imitation, dropout_passes
from .networks import Design, Networks
from .replay import Pieces

UPDATES, ROWS = 20, 32  # in each call to JAX, and in each batch


class Fitted:
    def __init__(self, design: Design, loss: Imitation, pieces: Pieces, seeds: list[int]) -> None:
        self.networks, self.loss = Networks(design, seeds, "imitation"), loss
        self.pieces, self.examples = bind(pieces), pieces.blank_examples(UPDATES, ROWS)

    def fit(self, lanes: Array, with_latest: bool = True) -> None:
        """`UPDATES` more updates."""
        self.pieces.draw_pieces(lanes, self.examples, with_latest)
        self.networks.learn(self.loss, lanes, self.examples, repeated=True)


class Clone(Fitted):
    """It is refitted now and then, and its dropout passes say how unsure it is."""

    FITS = 10  # over a whole budget
    FIRST_UPDATES, LATER_UPDATES = 2000, 500
    PATIENCE = 2  # budgets' worth of steps, after which half as many new pieces will do
    MOST_EXAMINED = 200  # pieces, for the threshold

    def __init__(
        self, design: Design, pieces: Pieces, seeds: list[int], budgets: Array, quantile: Array
    ) -> None:
        super().__init__(design, Imitation(drops_out=True), pieces, seeds)
        self.budgets, self.quantile = budgets, quantile
        self.thresholds = np.full(len(seeds), -np.inf)  # so that it is unsure until it is fitted
        self.pieces_at_fit, self.steps_at_fit = np.zeros((2, len(seeds)), int)

    def opinions(self, lanes: Array, states: Array) -> tuple[Array, Array]:
        """Its logits, and how unsure of them it is."""
        read = self.networks.read(_logits_and_doubt, lanes, states)
        return read[:, :-1], read[:, -1]

    def refit(self, training: Array, steps: Array) -> None:
        counts = self.pieces.lanes["count"]
        fresh, wanted = counts - self.pieces_at_fit, self.budgets / self.FITS
        waited = steps - self.steps_at_fit >= self.PATIENCE * self.budgets
        whole = counts >= self.budgets
        due = (
            training & (fresh > 0) & (whole | (fresh >= wanted) | (waited & (fresh >= wanted / 2)))
        )
        if not due.any():
            return
        long = whole | (self.pieces_at_fit == 0)
        updates = due * np.where(long, self.FIRST_UPDATES, self.LATER_UPDATES)
        with busy(TO_CALL):
            for done in one_by_one(range(0, updates.max(), UPDATES)):
                self.fit(updates > done, with_latest=False)
            self._set_thresholds(due, np.minimum(counts, self.pieces.states.shape[1]))
        self.pieces_at_fit[due], self.steps_at_fit[due] = counts[due], steps[due]

    def _set_thresholds(self, due: Array, counts: Array) -> None:
        """A quantile of its doubt about the pieces that it gets right."""
        lanes, examined = np.arange(len(due)), np.minimum(counts, self.MOST_EXAMINED)
        doubts = np.full((examined[due].max(), len(due)), np.nan)
        for number, row in enumerate(one_by_one(doubts)):
            wanted = due & (number < examined)
            places = wanted * (number * counts // np.maximum(examined, 1))
            logits, doubt = self.opinions(wanted, self.pieces.states[lanes, places])
            labels = self.pieces.labels[lanes, places]
            right = labels[lanes, np.where(labels != 0, logits, -np.inf).argmax(1)] > 0
            row[wanted & right] = doubt[wanted & right]
        for lane in np.flatnonzero(due & ~np.isnan(doubts).all(0)):
            self.thresholds[lane] = np.nanquantile(doubts[:, lane], self.quantile[lane])


def _logits_and_doubt(network: Design, layers: list[Layer], _: object, state: Any) -> Any:
    doubt = jax.nn.softmax(dropout_passes(network, layers, state)).var(0).mean()
    return jnp.append(network(layers, state)[0], doubt)
