"""One network for each lane, each trained by Adam.

On a processor the lanes take turns, so that a session's bits never depend on its neighbours. On a
GPU they run at once.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ....protocol.support.arrays import Array
from ....protocol.support.kernel_cache import cache_folder
from ....protocol.support.seeds import derive_seed
from ....protocol.support.user_code import TO_BUILD, busy
from ...network import Inputs, Layer, first_weights, forward, layers_in

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # trios share a GPU
jax.config.update("jax_cpu_enable_async_dispatch", False)  # handing over to a thread is dearer
if not jax.config.jax_compilation_cache_dir:
    jax.config.update("jax_compilation_cache_dir", str(cache_folder().parent / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

ON_CPU = jax.default_backend() == "cpu"
# With threads, sums would round differently for each number of cores.
_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False, "xla_cpu_prefer_vector_width": 512}


@dataclass(frozen=True)
class Design:
    """Everything that compiled code depends on."""

    inputs: Inputs
    sizes: tuple[tuple[int, ...], ...]
    learning_rate: float
    target_rate: float = 0.0  # at which a second copy of the weights follows the first

    def __call__(self, layers: list[Layer], states: Any, kept: Any = None) -> Any:
        return forward(jnp, self.inputs, layers, states, kept)

    @property
    def hidden(self) -> list[int]:
        dense = self.sizes[len(self.inputs.strides) :]
        return [units for _, units in dense[: -1 - self.inputs.shortcut]]


Formula = Callable[[Design, list[Layer], list[Layer], Any], Any]
"""Of a design, its layers, their second copy, and a batch. Equal ones share compiled code."""


class Networks:
    def __init__(self, design: Design, seeds: Sequence[int], name: str, alike: bool = True) -> None:
        """Unless they are `alike`, the second copy starts from other weights."""
        self.design, self.compiled = design, dict[object, Any]()
        weights, second = (
            np.stack([first_weights(derive_seed(seed, name, own), design.sizes) for seed in seeds])
            for own in (True, alike)
        )
        moments = jax.eval_shape(jax.vmap(optax.adam(0.0).init), weights)
        moments = jax.tree.map(lambda own: np.zeros(own.shape, own.dtype), moments)
        self.state = jax.tree.map(jnp.array, (weights, second, moments))

    def read(self, formula: Formula, wanted: Array, states: Array) -> Array:
        """For each lane that is wanted, from a batch of its one row of `states`."""
        return np.asarray(self._call(_reader, formula, self.state[:2], wanted, states))

    def learn(self, loss: Formula, wanted: Array, batches: Any, repeated: bool = False) -> None:
        """One update in each lane that is wanted; if `repeated`, one for each of its batches."""
        compile_it = _repeated_learner if repeated else _learner
        self.state = self._call(compile_it, loss, self.state, wanted, batches)
        self.state[0].block_until_ready()  # the caller fills the same batches again

    def layers(self, lane: int, second: bool = False) -> list[Layer]:
        return layers_in(np.array(np.asarray(self.state[second])[lane]), self.design.sizes)

    def _call(self, compile_it: Any, formula: Formula, *arguments: Any) -> Any:
        function = self.compiled.get(key := (compile_it, id(formula)))
        with nullcontext() if function else busy(TO_BUILD):
            if not function:
                function = self.compiled[key] = compile_it(self.design, formula)
            return function(*arguments)


def _update(design: Design, loss: Formula, state: Any, batch: Any) -> Any:
    weights, second, moments = state
    layers, second_layers = layers_in(weights, design.sizes), layers_in(second, design.sizes)
    slopes = jax.grad(loss, argnums=1)(design, layers, second_layers, batch)
    gradient = jnp.concatenate([own.ravel() for own in jax.tree.leaves(slopes)])
    step, moments = optax.adam(design.learning_rate).update(gradient, moments)
    weights += step
    if design.target_rate:
        second = optax.incremental_update(weights, second, design.target_rate)
    return weights, second, moments


@cache
def _learner(design: Design, loss: Formula) -> Any:
    return _jit(partial(_in_lanes, partial(_update, design, loss), apart=True), donate_argnums=0)


@cache
def _repeated_learner(design: Design, loss: Formula) -> Any:
    def updates(state: Any, batches: Any) -> Any:
        def one(state: Any, batch: Any) -> Any:
            return _update(design, loss, state, batch), None

        return jax.lax.scan(one, state, batches)[0]

    return _jit(partial(_in_lanes, updates, apart=True), donate_argnums=0)


@cache
def _reader(design: Design, formula: Formula) -> Any:
    def read_one(_: Any, given: Any) -> Any:
        weights, second, state = given
        copies = layers_in(weights, design.sizes), layers_in(second, design.sizes)
        return formula(design, *copies, state[None])

    def read(copies: Any, wanted: Any, states: Any) -> Any:
        form = jax.eval_shape(jax.vmap(read_one), None, (*copies, states))
        return _in_lanes(read_one, jnp.zeros(form.shape), wanted, (*copies, states), apart=False)

    return _jit(read)


def _jit(function: Any, **options: Any) -> Any:
    return jax.jit(function, compiler_options=_CPU_OPTIONS if ON_CPU else None, **options)


def _in_lanes(change: Any, state: Any, wanted: Any, given: Any, apart: bool) -> Any:
    """The state, with `change(its part, its part of given)` in each lane that is wanted."""
    if not ON_CPU:
        changed = jax.vmap(change)(state, given)
        return jax.tree.map(partial(jax.vmap(jnp.where), wanted), changed, state)
    lanes = jnp.nonzero(wanted, size=len(wanted))[0]

    def change_next(number: Any, state: Any) -> Any:
        lane = lanes[number]
        own = jax.tree.map(lambda array: array[lane], (state, given))
        # XLA would otherwise fuse reads with writes, and then copy every lane's weights each time.
        changed = jax.lax.cond(lane >= 0, change, _unchanged, *own) if apart else change(*own)
        put = partial(jax.lax.dynamic_update_index_in_dim, index=lane, axis=0)
        return jax.tree.map(put, state, changed)

    return jax.lax.fori_loop(0, wanted.sum(), change_next, state)


def _unchanged(state: Any, _: Any) -> Any:
    return state
