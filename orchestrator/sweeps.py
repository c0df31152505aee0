"""A list for a numeric setting makes a student or a teacher of each of its values."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from ..protocol.errors import BadInput
from ..protocol.settings import Registry

MAX_CONDITIONS = 2_000


def sweep(
    kinds: Registry[Any], table: dict[str, Any], where: str
) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    """For every combination: the table with those values, and the values by themselves."""
    kind = str(table.get("kind")).strip().lower()
    numeric = kinds.find(kind).numeric_keys() if kind in kinds.kinds else set()
    lists = {key: table[key] for key in table if key in numeric and isinstance(table[key], list)}
    # A program's options may well be lists, so those to sweep have a table of their own.
    options = table.pop("sweep", {}) if kind == "external" else {}
    if not isinstance(options, dict) or lists.keys() & options.keys():
        raise BadInput(f"{where}.sweep must be a table of options, as in {{ threshold = [1, 2] }}")

    for key, values in (lists | options).items():
        numbers = isinstance(values, list) and all(isinstance(v, int | float) for v in values)
        if not (numbers and values):
            raise BadInput(f"{where}.{key} = {values!r:.60}: a sweep is a list of numbers")
    if math.prod(map(len, (lists | options).values())) > MAX_CONDITIONS:
        raise BadInput(f"{where} sweeps too many values: the limit is {MAX_CONDITIONS:,}")

    for own, passed in itertools.product(_combinations(lists), _combinations(options)):
        given = table.get("options", {})
        more = {"options": given | passed} if passed and isinstance(given, dict) else {}
        yield table | own | more, own | passed


def _combinations(lists: dict[str, list[float]]) -> list[dict[str, float]]:
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]
