"""The critic-critic student's settings, and how they become arrays of lanes."""

from collections.abc import Hashable
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, field

from ....protocol.errors import BadInput
from ....protocol.messages import Begin
from ....protocol.roles import BuiltStudent
from ....protocol.support.arrays import Array, Arrays, fill
from ....protocol.support.settings import NotNegative, Positive, Share
from ....protocol.world import World
from ..base import StudentSettings
from .coarse import blank_coarse
from .fine import PROBES, blank_fine, lay_cells
from .memory import blank_memory
from .student import LANE, TwoCritics

CELLS_ACROSS = 64  # a continuous dimension, where neither task nor user gives a width

Dimensions = Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1)]


class CriticCritic(StudentSettings, frozen=True, kw_only=True):
    form: Literal["incremental", "printed"] = "incremental"  # printed: values from examples only
    tau: Positive = 40.0  # a cost this much higher divides a value by e
    epsilon: Share = 0.0

    projection: Dimensions | None = None  # what the coarse critic sees; by default all the state
    hidden: Annotated[int, Meta(ge=1, le=128)] = 16
    trace_decay: Share = field(default=0.8, name="lambda")
    samples: Annotated[int, Meta(ge=1, le=10**6)] = 100_000  # to fit the first example
    rate: Share = 0.02
    online_rate: Share = 0.03
    pessimism: Share = 0.03  # samples from anywhere, for each one from an episode
    failure_cost: Positive | None = None  # the most that is predicted; by default the step cap

    fine_critic: bool = True
    alpha: Annotated[float, Meta(gt=0, le=1)] = 0.9
    cell: list[NotNegative] | None = None  # a width for each dimension; 0 leaves it out
    most_cells: Annotated[int, Meta(ge=PROBES, le=2**26)] = 2**16

    def __post_init__(self) -> None:
        if self.projection and len(set(self.projection)) < len(self.projection):
            raise ValueError("projection names a dimension twice")
        if self.cell is not None and not any(self.cell):
            raise ValueError("cell needs a width above 0; to do without, set fine_critic = false")
        if max(self.rate, self.online_rate) >= (most := 2 / (self.hidden + 1)):
            raise ValueError(
                f"with {self.hidden} hidden units, rate and online_rate must be under {most:.3g}, "
                "or the coarse critic can diverge"
            )

    @classmethod
    def build(cls, lanes: list[Self], begin: Begin) -> BuiltStudent:
        world, seeds = begin.world, [lane.seed for lane in begin.brief.lanes]
        budget = max(lane.budget for lane in begin.brief.lanes)
        student = lanes[0].blank(seeds, world, min(budget, begin.most_steps))
        fill(student.lanes, lanes, "tau", "epsilon", "samples", "rate", "online_rate")
        fill(student.lanes, lanes, "fine_critic")
        fill(student.coarse.lanes, lanes, "trace_decay", "pessimism")
        fill(student.fine.lanes, lanes, "alpha")
        student.lanes["incremental"] = [lane.form == "incremental" for lane in lanes]
        student.lanes["stream"][:, 0] = seeds
        student.coarse.lanes["failure_cost"] = [n.failure_cost or world.step_cap for n in lanes]

        def keep() -> Arrays:
            if not begin.brief.keep:
                return {}
            examples = {"examples": student.memory.lanes["examples"].copy()}
            return student.coarse.learned() | student.fine.learned() | examples

        return BuiltStudent(student, keep)

    def blank(self, seeds: list[int], world: World, advice: int) -> TwoCritics:
        projection = self.seen_dimensions(world)
        return TwoCritics(
            blank_coarse(seeds, world, projection, self.hidden),
            blank_fine(len(seeds), self.cell_axes(world), self.most_cells, world.step_cap),
            blank_memory(len(seeds), len(projection), world.step_cap, advice),
            np.zeros(len(seeds), LANE),
        )

    def seen_dimensions(self, world: World) -> list[int]:
        if self.projection and max(self.projection) >= world.dimensions:
            raise BadInput(
                f"student {self.name!r}: projection = {self.projection}, but this task's "
                f"dimensions are numbered from 0 to {world.dimensions - 1}"
            )
        return self.projection or list(range(world.dimensions))

    def cell_axes(self, world: World) -> Array:
        usual = np.ones(world.dimensions) if world.discrete else world.span / CELLS_ACROSS
        widths = self.cell or usual.tolist()
        where = f"student {self.name!r}: cell = {widths}"
        if len(widths) != world.dimensions:
            raise BadInput(f"{where}, but this task has {world.dimensions} dimensions")
        try:
            return lay_cells(world, widths)
        except OverflowError:
            raise BadInput(f"{where} makes more than 2^63 cells: widen some") from None

    def batch_key(self) -> Hashable:
        return CriticCritic, str(self.projection), str(self.cell), self.hidden, self.most_cells

    def bytes_per_lane(self, world: World, budget: int, steps: int) -> int:
        """Read off a student with no lanes, whose arrays have the shapes but take no room."""
        coarse, fine, memory, lanes = self.blank([], world, budget)
        arrays = (coarse.lanes, fine.lanes, fine.slots, fine.trace, *memory, lanes)
        per_lane = sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays)
        return int(per_lane + coarse.samples.nbytes)

    def looks_ahead(self) -> bool:
        return True
