"""The equations of the neural student. Each is a `Formula`, for one lane's network and batch."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...network import Layer
from .networks import Design
from .replay import ACTION, DISCOUNT, MASK, RETURN, Examples, Transitions

NEVER = -1e9  # in place of minus infinity, whose gradients would not be numbers
DROPOUT, PASSES = 0.35, 100  # Ilhan et al.'s


def averaged_outputs(network: Design, _: object, averaged: list[Layer], state: Any) -> Any:
    return network(averaged, state)[0]


@dataclass(frozen=True)
class DoubleQ:
    """Double DQN (van Hasselt et al. 2016) on n-step returns, for each head of the network."""

    actions: int
    masked: bool

    def __call__(
        self,
        network: Design,
        layers: list[Layer],
        target: list[Layer],
        batch: Transitions,
        kept: Any = None,
    ) -> Any:
        (before, after), numbers = batch.states, batch.numbers[:, None, :]
        values, online, slow = (
            own.reshape(len(before), -1, self.actions)  # [row, head, action]
            for own in (
                network(layers, before, kept),
                network(layers, after),
                network(target, after),
            )
        )
        end_of_mask = MASK + self.actions * self.masked
        if self.masked:
            online = jnp.where(numbers[..., MASK:end_of_mask] > 0, online, NEVER)
        wanted = numbers[..., RETURN] + numbers[..., DISCOUNT] * _of(slow, online.argmax(-1))
        errors = optax.huber_loss(_of(values, numbers[..., ACTION]), jax.lax.stop_gradient(wanted))
        sampled = batch.numbers[:, end_of_mask:]
        return (errors * sampled if sampled.size else errors).mean(0).sum()


@dataclass(frozen=True)
class WithMargin:
    """Adds the large-margin loss of DQfD (Hester et al. 2018) on advice, for the last head."""

    td: DoubleQ
    margin: float

    def __call__(
        self, network: Design, layers: list[Layer], target: list[Layer], batch: Any
    ) -> Any:
        transitions, ((states,), (labels,), _), weight = batch
        values = network(layers, states)[:, -self.td.actions :]
        advised = jnp.where(labels > 0, values, 0).sum(-1)
        rival = jnp.where(labels < 0, values, NEVER).max(-1)
        shortfall = jax.nn.relu(rival + self.margin - advised)
        return self.td(network, layers, target, transitions) + weight * shortfall.mean()


@dataclass(frozen=True)
class Imitation:
    """The cross-entropy of the advised action, among those that the advice speaks of.

    Weight decay spares a shortcut, so the policy is linear until the advice shows that it is not.
    """

    decay: float = 0.0
    drops_out: bool = False

    def __call__(self, network: Design, layers: list[Layer], _: object, batch: Examples) -> Any:
        kept = dropout(network, batch.seeds, len(batch.states)) if self.drops_out else None
        logits = network(layers, batch.states, kept)
        advised = jnp.where(batch.labels > 0, logits, 0).sum(-1)
        surprise = jax.nn.logsumexp(jnp.where(batch.labels != 0, logits, NEVER), -1) - advised
        decayed = layers[: len(layers) - network.inputs.shortcut]
        return surprise.mean() + self.decay * sum((weights**2).sum() for weights, _ in decayed)


def distillation(network: Design, layers: list[Layer], fixed: list[Layer], states: Any) -> Any:
    """Random network distillation (Burda et al. 2019): it errs on states that it has not met."""
    return ((network(layers, states) - network(fixed, states)) ** 2).mean()


def dropout(network: Design, seed: Any, rows: int) -> list[Any]:
    keys = jax.random.split(jax.random.key(seed), len(network.hidden))
    return [
        jax.random.bernoulli(key, 1 - DROPOUT, (rows, units)) / (1 - DROPOUT)
        for key, units in zip(keys, network.hidden, strict=True)
    ]


def dropout_passes(network: Design, layers: list[Layer], state: Any) -> Any:
    """[pass, output]. The passes drop the same units at every step, so none has to be drawn."""
    random = np.random.default_rng(0)
    kept = [random.random((PASSES, units)) >= DROPOUT for units in network.hidden]
    return network(layers, state, [np.float32(own / (1 - DROPOUT)) for own in kept])


def _of(values: Any, actions: Any) -> Any:
    """A product with a one-hot vector has a cheaper gradient than indexing has."""
    return jnp.where(actions[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)
