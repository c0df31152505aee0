"""Somebody else's program in the teacher's place."""

from typing import Annotated, Any

from msgspec import Meta, field

from .base import TeacherSettings


class External(TeacherSettings, frozen=True, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)  # passed to the program unread

    def __post_init__(self) -> None:
        if self.noise:
            raise ValueError("noise is for built-in teachers: a program's advice is its own")
