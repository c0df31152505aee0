"""python -m tutelage.agents.experts.probe: calls a user's expert in a process of its own."""

import faulthandler
import math
import signal
import sys
from contextlib import closing
from functools import partial

import numpy as np

from ...protocol.rows import ledger_entry
from ...protocol.specs import Value
from ...protocol.support.arrays import Array
from ...protocol.support.file_watch import watch_as
from ...protocol.support.forked import Forked
from ...protocol.support.seeds import global_generators
from ...protocol.support.survey_answer import answer
from ...protocol.support.user_code import TO_BUILD, TO_CALL
from ...protocol.world import World
from .function import FunctionFile, LoadedFunction


class Request(Value, frozen=True):
    file: FunctionFile
    world: World
    entries: bytes  # of a ledger
    for_habits: bool  # or else for the importance of each state


class Habits(Value, frozen=True):
    isolated: bool = False  # it draws from a global generator, or remembers earlier calls
    repeats: bool = True
    uses_torch: bool = False
    counters: tuple[str, ...] = ()


def probe(request: Request, deadline: float) -> Habits | list[float]:
    def fresh() -> closing[Forked]:
        return closing(Forked(partial(_Calls, request, deadline), request.file.label))

    with fresh() as calls:
        values = calls.call("values")
        if not request.for_habits:
            return [float(spread) for spread in np.nanmax(values, 1) - np.nanmin(values, 1)]
        habits: Habits = calls.call("habits", values)
    if not habits.isolated:
        return habits
    with fresh() as calls:
        return Habits(
            True, np.array_equal(calls.call("values"), values, equal_nan=True), habits.uses_torch
        )


class _Calls:
    def __init__(self, request: Request, deadline: float) -> None:
        faulthandler.register(signal.SIGALRM, chain=True)  # the log shows where it was stuck
        signal.alarm(math.ceil(deadline + TO_BUILD))
        watch_as(request.file.label)
        self.function = LoadedFunction(request.file, request.world, seed=0)
        self.states, self.allowed = (
            np.frombuffer(request.entries, ledger_entry(request.world)),
            math.ceil(deadline + TO_CALL),
        )
        self.generators = global_generators()

    def values(self) -> Array:
        return self._values(self.states, len(self.states) if self.function.file.batched else 1)

    def habits(self, values: Array) -> Habits:
        """A network's last digits may depend on the size of its batch, and that is no habit."""
        backwards = self._values(self.states[::-1], 1)[::-1]
        alike = np.allclose(
            backwards, values, rtol=0, atol=1e-4 * np.nanmax(abs(values)), equal_nan=True
        )
        shares = not alike or global_generators() != self.generators
        counters = tuple(self.function.state.counters())
        return Habits(shares, uses_torch="torch" in sys.modules, counters=counters)

    def close(self) -> None:
        pass

    def _values(self, states: Array, at_once: int) -> Array:
        """NaN for an action that is not allowed."""
        parts = []
        for first in range(0, len(states), at_once):
            signal.alarm(self.allowed)
            parts.append(self.function.values(states[first : first + at_once]))
        values = np.concatenate(parts)
        return np.where(states["mask"], values, np.nan) if states["mask"].size else values


if __name__ == "__main__":
    answer(probe, Request)
