"""The types of arrays and records that all packages use. Importing them does not load numba."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Arrays = dict[str, Array]
"""The content of a file, such as an expert or a trained teacher."""

Record = Any
"""One element of a record array: fields are attributes, and assigning to one writes through."""


@cache
def layout(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """A packed record type. Its shapes are constants to the compiler, which unrolls their loops."""
    return np.dtype((np.record, list(fields)))


def fill(records: Array, sources: Sequence[object], *names: str) -> None:
    """Copy the attributes of these names from each source into the fields of its record."""
    for name in names:
        records[name] = [getattr(source, name) for source in sources]
