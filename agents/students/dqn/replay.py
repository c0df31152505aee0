"""What a neural student remembers: its latest steps, and the advice that it was given.

Each observation is kept once, in its own dtype. Batches are drawn into buffers that JAX reads.
"""

from typing import Any, NamedTuple

import numpy as np

from ....protocol.rows import NO_ACTION
from ....protocol.support.arrays import Array, Record, layout
from ....protocol.support.jit import copy, kernel
from ....protocol.support.masks import allows
from ....protocol.support.rng import STREAM, uniform
from ....protocol.support.seeds import derive_seed
from ....protocol.world import World

ACTION, RETURN, DISCOUNT, MASK = range(4)

_LANE = layout(("count", "i8"), ("stream", *STREAM))


class Transitions(NamedTuple):
    """A batch for each lane. JAX takes longer over many small arrays than over their content."""

    states: Array  # [lane, before or after, row]
    numbers: Array  # [lane, row]: the places above; after the mask, which heads learn from the row


class Replay(NamedTuple):
    states: Array  # [lane, slot]: a ring
    slots: Array
    lanes: Array
    batch: Transitions
    gamma: float
    n_steps: int

    @kernel
    def add_step(self, seen: Record, state: Array, reward: float) -> None:
        place = self.lanes[seen.lane].count % self.slots.shape[1]
        self.lanes[seen.lane].count += 1
        copy(state, self.states[seen.lane, place])
        slot = self.slots[seen.lane, place]
        slot.reward, slot.terminated = reward, seen.terminated
        slot.ended = seen.terminated or seen.truncated
        copy(seen.mask, slot.mask)

    @kernel
    def add_action(self, number: int, action: int) -> None:
        self.slots[number, (self.lanes[number].count - 1) % self.slots.shape[1]].action = action

    @kernel
    def draw_batches(self, wanted: Array) -> None:
        for number in range(len(wanted)):
            if wanted[number]:
                self.draw_batch(number)

    @kernel
    def draw_batch(self, number: int) -> None:
        """Uniformly. A return stops early at an episode's end, or at the latest step."""
        lane, slots, size = self.lanes[number], self.slots[number], self.slots.shape[1]
        latest, stored = (lane.count - 1) % size, min(lane.count, size)
        for row, numbers in enumerate(self.batch.numbers[number]):
            first = latest
            while first == latest or slots[first].ended:
                first = int(uniform(lane.stream) * stored)
            last, total, discount = first, 0.0, 1.0
            for _ in range(self.n_steps):
                last = last + 1 if last + 1 < size else 0
                total += discount * slots[last].reward
                discount *= self.gamma
                if slots[last].ended or last == latest:
                    break
            numbers[ACTION], numbers[RETURN] = slots[first].action, total
            numbers[DISCOUNT] = 0.0 if slots[last].terminated else discount
            copy(slots[last].mask, numbers[MASK:])
            for head in range(MASK + len(slots[last].mask), len(numbers)):
                numbers[head] = uniform(lane.stream) < 0.5
            copy(self.states[number, first], self.batch.states[number, 0, row])
            copy(self.states[number, last], self.batch.states[number, 1, row])


class Examples(NamedTuple):
    """Some batches of advice for each lane."""

    states: Array  # [lane, batch, row]
    labels: Array  # [lane, batch, row, action]: 1 if advised, -1 if the advice is better, or 0
    seeds: Array  # [lane, batch]: for dropout


class Pieces(NamedTuple):
    states: Array  # [lane, piece]: a ring
    labels: Array
    lanes: Array

    @kernel
    def add_piece(self, seen: Record, state: Array, advice: Record) -> None:
        place = self.lanes[seen.lane].count % self.states.shape[1]
        self.lanes[seen.lane].count += 1
        copy(state, self.states[seen.lane, place])
        labels = self.labels[seen.lane, place]
        for action in range(len(labels)):
            labels[action] = 0
            if action == advice.worse or (advice.worse == NO_ACTION and allows(seen.mask, action)):
                labels[action] = -1
        labels[advice.action] = 1

    @kernel
    def draw_pieces(self, wanted: Array, examples: Examples, with_latest: bool) -> None:
        for number in range(len(wanted)):
            lane, size = self.lanes[number], self.states.shape[1]
            for batch in range(examples.states.shape[1] if wanted[number] else 0):
                examples.seeds[number, batch] = int(uniform(lane.stream) * 2**31)
                for row in range(examples.states.shape[2]):
                    place = int(uniform(lane.stream) * min(lane.count, size))
                    if with_latest and row == 0:
                        place = (lane.count - 1) % size
                    copy(self.states[number, place], examples.states[number, batch, row])
                    copy(self.labels[number, place], examples.labels[number, batch, row])

    def blank_examples(self, batches: int, rows: int) -> Examples:
        lanes = len(self.lanes)
        states, labels = (
            aligned((lanes, batches, rows, own.shape[2]), own.dtype)
            for own in (self.states, self.labels)
        )
        return Examples(states, labels, aligned((lanes, batches), np.dtype("i4")))


def state_dtype(world: World) -> np.dtype[Any]:
    """Bytes stay bytes, and all else becomes what the network takes."""
    dtype = np.result_type(*(leaf.dtype for leaf in world.own_form.leaves()))
    if world.is_vector or dtype.itemsize > 1:
        return np.dtype("f4")
    return np.dtype("u1") if dtype == "?" else dtype


def slot_type(world: World) -> np.dtype[Any]:
    mask = ("mask", "u1", (world.actions * world.masked,))
    return layout(("reward", "f4"), ("action", "i2"), ("terminated", "?"), ("ended", "?"), mask)


def blank_batch(lanes: int, world: World, rows: int, sampled_heads: int) -> Transitions:
    numbers = MASK + world.actions * world.masked + sampled_heads
    return Transitions(
        aligned((lanes, 2, rows, world.dimensions), state_dtype(world)),
        aligned((lanes, rows, numbers), np.dtype("f4")),
    )


def empty_replay(
    seeds: list[int], world: World, size: int, batch: Transitions, gamma: float, n_steps: int
) -> Replay:
    states = np.zeros((len(seeds), size, world.dimensions), state_dtype(world))
    slots = np.zeros((len(seeds), size), slot_type(world))
    return Replay(states, slots, _lanes(seeds, "replay"), batch, gamma, n_steps)


def no_pieces(seeds: list[int], world: World, size: int) -> Pieces:
    shape = len(seeds), max(size, 1)
    states = np.zeros((*shape, world.dimensions), state_dtype(world))
    return Pieces(states, np.zeros((*shape, world.actions), np.int8), _lanes(seeds, "pieces"))


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Zeros that JAX can read where they are. It copies what does not start at a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


def _lanes(seeds: list[int], purpose: str) -> Array:
    lanes = np.zeros(len(seeds), _LANE)
    lanes["stream"][:, 0] = [derive_seed(seed, purpose) for seed in seeds]
    return lanes
