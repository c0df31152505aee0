"""AdHocVisit and AdHocTD (da Silva, Glatt and Costa 2017): advise in familiar states.

They are meant for a student with `ask = "visits"`. The teacher's visits are counted over episodes
of practice that its expert plays before any teaching.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Meta

from ...protocol.support.arrays import Array, Arrays, Record
from ...protocol.support.jit import kernel
from ...protocol.support.rng import uniform
from ...protocol.world import World
from ..td import importance
from ..tiles import Tiles, tiling_of
from .base import LaneConfig, TeacherSettings


class WhenFamiliar(NamedTuple):
    cells: Tiles
    corner: Array
    cell: Array
    visits: Array
    weighs_importance: bool

    @kernel
    def advises(self, place: int, asked: Record, values: Array, stream: Array) -> bool:
        self.cells.locate(asked.state, self.corner, self.cell)
        visits = self.visits[self.cell[0]]
        if self.weighs_importance:
            doubt = 2.5 ** -(np.sqrt(visits) * importance(values))
        else:
            doubt = 1.4 ** -np.log2(max(visits, 1.0))
        return bool(uniform(stream) >= doubt)


class AdHocVisit(TeacherSettings, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = False
    lays_tiles: ClassVar[bool] = True

    practice_episodes: Annotated[int, Meta(ge=1, le=1000)] = 100

    @classmethod
    def rule(cls, configs: Sequence[LaneConfig[Self]], world: World) -> WhenFamiliar:
        visits = configs[0].files["visits"]["counts"]
        return WhenFamiliar(*_cells(world), visits, cls.needs_values)

    def batch_key(self, files: Mapping[str, Arrays]) -> Hashable:
        return type(self), self.practice_episodes

    def practice(self) -> int:
        return self.practice_episodes


class AdHocTD(AdHocVisit, frozen=True, kw_only=True):
    needs_values: ClassVar[bool] = True


def count_visits(states: Array, world: World) -> Array:
    cells, corner, cell = _cells(world)
    counts = np.zeros(cells.size)
    for state in states.copy():
        cells.locate(state, corner, cell)
        counts[cell] += 1
    return counts


def _cells(world: World) -> tuple[Tiles, Array, Array]:
    return tiling_of(world, tilings=1), np.zeros((world.dimensions, 1)), np.zeros(1, np.uint32)
