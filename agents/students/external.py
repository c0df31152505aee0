"""Somebody else's program in the student's place."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, field

from .base import Needs, StudentSettings


class External(StudentSettings, frozen=True, kw_only=True):
    added_later: ClassVar[tuple[str, ...]] = ("memory", "cores")

    command: Annotated[list[str], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)  # passed to the program unread
    may_ask: bool = False
    look_ahead: bool = False
    memory: Annotated[int, Meta(ge=0, le=2**24)] = 0  # MiB for each session
    cores: Annotated[int, Meta(ge=1, le=1024)] | None = None

    def asks(self) -> bool:
        return self.may_ask

    def looks_ahead(self) -> bool:
        return self.look_ahead

    def needs(self) -> Needs:
        return Needs(self.cores or 1, self.memory * 2**20)
