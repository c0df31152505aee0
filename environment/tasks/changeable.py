"""What tasks that can change during a session have in common."""

from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import replace

from ..simulation import Changing, Model
from .base import TaskSettings


class Changeable(TaskSettings, frozen=True, kw_only=True):
    change: str = "none"
    change_at: Annotated[int, Meta(ge=0, le=10**6)] = 30  # from 0, and led episodes count

    def at_first(self) -> Self:
        """The task as it is in episode 0, for good."""
        return replace(self, change="none") if self.change_at else self

    def with_change(self, model: Any, changes: dict[str, dict[str, Any]]) -> Model:
        """The model, whose fields are replaced by those of the chosen change when it is due."""
        unchanged: Model = model
        if self.change == "none":
            return unchanged
        return Changing(unchanged, model._replace(**changes[self.change]), self.change_at)
