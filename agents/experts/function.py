"""An expert that is a Python function: of a state, to action values or to an action alone."""

import weakref
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from ...protocol.errors import BadInput, Fault
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.forked import Forked
from ...protocol.support.module_state import ModuleState
from ...protocol.support.script_objects import resolve, without_digests
from ...protocol.support.seeds import seed_global_generators
from ...protocol.support.user_code import (
    TO_BUILD,
    TO_CALL,
    ChanceGuard,
    check_unchanged,
    one_by_one,
    running,
    takes,
)
from ...protocol.support.user_modules import import_beside, module_of
from ...protocol.world import StateForm, World


class FunctionFile(msgspec.Struct, frozen=True, array_like=True):
    """What a teacher needs to call the function: its name travels, never its code."""

    name: str
    folder: str
    batched: bool
    home: str = "."  # the experiment's folder
    form: StateForm | None = None  # as `World.form`; records may have it here alone
    isolated: bool = False  # each session needs a process of its own
    uses_torch: bool = False
    counters: tuple[str, ...] = ()  # variables of its module that change, and change no answer
    model: str = ""  # a trained network's file, of which the function named makes the expert

    def arrays(self) -> Arrays:
        return {"function": np.frombuffer(msgspec.json.encode(self), np.uint8)}

    @classmethod
    def of(cls, file: Arrays) -> Self:
        return msgspec.json.decode(file["function"].tobytes(), type=cls)

    @property
    def label(self) -> str:
        """Also its name in run.json."""
        return code_name(self.name, self.model)


class FunctionExpert:
    def __init__(self, file: FunctionFile, world: World, seeds: Sequence[int]) -> None:
        self.file, self.world, self.seeds = file, world, seeds
        self.forks: dict[int, Forked] = {}  # by lane
        weakref.finalize(self, _close, self.forks)
        with running(file.label, file.label, TO_BUILD):
            self.function = None if file.isolated else LoadedFunction(file, world)
            if file.isolated and file.uses_torch:
                import_module("torch")  # once here, so that no fork has to

    def appraise(self, questions: Array, wanted: Array, values: Array) -> None:
        (rows,) = wanted.nonzero()
        if self.function and len(rows):
            guard = ChanceGuard("teacher")
            with running(self.file.label, self.file.label):
                values[rows] = self.function.values(questions[rows])
            guard.check()
            check_unchanged(self.function.state, "teacher")
        for row in () if self.function else rows:
            lane = int(questions["lane"][row])
            with running(
                self.file.label, self.file.label, TO_CALL if lane in self.forks else TO_BUILD
            ):
                if lane not in self.forks:
                    load = partial(LoadedFunction, self.file, self.world, self.seeds[lane])
                    self.forks[lane] = Forked(load, self.file.label)
                values[row] = self.forks[lane].call("values", questions[row : row + 1])[0]


class LoadedFunction:
    """With a seed, it has this process and its global generators to itself."""

    def __init__(self, file: FunctionFile, world: World, seed: int | None = None) -> None:
        self.file, self.actions = file, world.actions
        self.world = replace(world, form=world.form or file.form)
        import_beside(file.home, file.folder, module_of(file.name))
        try:
            self.function = resolve(file.name)
        except (AttributeError, ValueError) as error:
            raise BadInput(f"expert.function = {file.name!r} cannot be imported: {error}") from None
        if not callable(self.function):
            raise BadInput(f"expert.function = {file.name!r} is not a function")
        if file.model:
            self.function = self.function(file.model, world)
        self.takes_mask = world.masked and takes(self.function, "mask")
        self.state = ModuleState([module_of(file.name)], file.counters)
        if seed is not None:
            seed_global_generators(seed)
            self.state.seed_generators(seed)

    def values(self, rows: Array) -> Array:
        """[state, action]. An action alone is worth 1, and the others 0."""
        count, masks = len(rows), rows["mask"] != 0
        if self.file.batched:
            said = self._call(self.world.batched(rows["state"]), masks)
            said = said.reshape(1, -1) if count == 1 and said.ndim < 2 else said
        else:
            each = zip(self.world.each(rows["state"]), masks, strict=True)
            said = self._numbers([self._call(*own).squeeze() for own in one_by_one(each)])
        if said.shape in ((count,), (count, 1)):
            chosen = said.reshape(count, 1) == np.arange(self.actions)
            if chosen.any(axis=1).all():
                return np.asarray(chosen, float)
        elif said.shape != (count, self.actions):
            raise self._refusal(f"the shape {said.shape} for {count} states")
        elif np.isfinite(said[masks] if self.world.masked else said).all():
            return said
        raise self._refusal(f"{said.tolist()!r:.80}")

    def close(self) -> None:
        pass

    def _call(self, states: Any, masks: Array) -> Array:
        """The answer is copied at once, since the function may fill the same array again."""
        return self._numbers(
            self.function(states, mask=masks) if self.takes_mask else self.function(states)
        )

    def _numbers(self, answer: Any) -> Array:
        if answer is None:  # which numpy would take for NaN
            raise self._refusal("None")
        answer = answer.detach().cpu() if hasattr(answer, "detach") else answer
        try:
            return np.asarray(answer).astype(float)
        except TypeError, ValueError:
            raise self._refusal(f"{answer!r:.80}") from None

    def _refusal(self, got: str) -> Fault:
        return Fault(
            f"the {self.file.label} must return an action from 0 to {self.actions - 1}, or "
            f"{self.actions} finite values, for each state (got {got})"
        )


def code_name(function: str, model: str = "") -> str:
    return f"expert {Path(model).name or without_digests(function)}"


def _close(forks: dict[int, Forked]) -> None:
    for fork in forks.values():
        fork.close()
