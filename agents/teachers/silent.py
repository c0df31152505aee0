"""No advice: the baseline. It says so on joining, and is never consulted."""

from typing import ClassVar

from .early import Early


class Silent(Early, frozen=True, kw_only=True):
    advises: ClassVar[bool] = False
