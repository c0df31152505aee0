"""Where seeds come from, and the global generators that users' code may draw from instead."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

SEED_BITS = 31
"""Of a seed for users' code: it fits every generator, and a signed integer in every language."""


def derive_seed(*path: object) -> int:
    """A seed of its own for each path. It has 48 bits, so a float holds it exactly."""
    return int.from_bytes(hashlib.blake2b(repr(path).encode(), digest_size=6).digest())


def users_seed(*path: object) -> int:
    return derive_seed(*path) % (1 << SEED_BITS)


def seed_global_generators(seed: int) -> None:
    """Those of `random`, of numpy and, if it has been imported, of torch."""
    random.seed(users_seed(seed, "random"))
    np.random.seed(users_seed(seed, "numpy"))
    if torch := sys.modules.get("torch"):
        torch.manual_seed(users_seed(seed, "torch"))


def global_generators() -> object:
    """Their state, which differs after any draw from them."""
    _, words, *position = np.random.get_state()
    torch = sys.modules.get("torch")
    torch_state = torch and torch.get_rng_state().numpy().tobytes()
    return random.getstate(), bytes(words), position, torch_state


@contextmanager
def keeping_global_generators() -> Iterator[None]:
    """Whatever is drawn inside, they are afterwards as they were."""
    torch = sys.modules.get("torch")
    before = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        if torch:
            torch.set_rng_state(before[2])


@contextmanager
def same_draws_everywhere() -> Iterator[None]:
    """For importing a module, which may build a maze by chance that every process must agree on."""
    with keeping_global_generators():
        random.seed(0)
        np.random.seed(0)
        yield
