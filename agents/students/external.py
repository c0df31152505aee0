"""Somebody else's program in the student's place."""

from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta, field
from msgspec.structs import replace

from ...protocol.settings import expanded
from .base import StudentSettings


class External(StudentSettings, frozen=True, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)  # passed to the program unread
    may_ask: bool = False
    look_ahead: bool = False

    def located(self, folder: Path) -> Self:
        return replace(self, command=expanded(self.command))

    def program(self) -> tuple[str, ...]:
        return tuple(self.command)

    def asks(self) -> bool:
        return self.may_ask

    def looks_ahead(self) -> bool:
        return self.look_ahead
