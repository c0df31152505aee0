"""The kinds of expert that an experiment can ask for."""

from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta, field
from msgspec.structs import replace

from ...protocol.support.settings import Count, Settings, beside
from .function import find_function


class ExpertSettings(Settings, frozen=True, kw_only=True):
    pass


class Function(ExpertSettings, frozen=True, kw_only=True):
    """A Python function of a state, which returns the value of each action, or only an action."""

    function: str  # "module:name"
    batched: bool = False  # it takes many states at once
    folder: str = "."  # searched for the module, after the installed packages

    def resolved(self, folder: Path) -> Self:
        find_function(self.function, beside(folder, self.folder))
        return replace(self, folder=beside(folder, self.folder))


class Made(ExpertSettings, frozen=True, kw_only=True):
    load: str | None = None  # an expert's file from an earlier run

    def resolved(self, folder: Path) -> Self:
        return replace(self, load=beside(folder, self.load)) if self.load else self


class Optimal(Made, frozen=True, kw_only=True):
    """By value iteration on the task's model."""

    segments: Annotated[int, Meta(ge=2, le=2000)] = 200  # of each dimension of the state


class Learned(Made, frozen=True, kw_only=True):
    """The best of several students that learn without advice, as in the paper."""

    learners: Annotated[int, Meta(ge=1, le=10_000)] = 100
    episodes: Count = 2000
    student: dict[str, Any] = field(default_factory=dict)  # the learners' settings
