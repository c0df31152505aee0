"""Somebody else's program in the teacher's place."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, field

from .base import TeacherSettings


class External(TeacherSettings, frozen=True, kw_only=True):
    added_later: ClassVar[tuple[str, ...]] = ("frames",)

    command: Annotated[list[str], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)  # passed to the program unread
    frames: bool = False  # each question shows the task as it is rendered

    def __post_init__(self) -> None:
        if self.noise:
            raise ValueError("noise is for built-in teachers: a program's advice is its own")

    def sees_frames(self) -> bool:
        return self.frames
