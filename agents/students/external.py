"""Somebody else's program in the student's place."""

from typing import Annotated, Any

from msgspec import Meta, field

from .base import StudentSettings


class External(StudentSettings, frozen=True, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)  # passed to the program unread
    may_ask: bool = False
    look_ahead: bool = False

    def asks(self) -> bool:
        return self.may_ask

    def looks_ahead(self) -> bool:
        return self.look_ahead
