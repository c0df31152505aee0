"""The kinds of expert that an experiment can ask for."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, field
from msgspec.structs import replace

from ...protocol.errors import BadInput
from ...protocol.support.settings import Count, Settings, UsersCode, beside, require
from ...protocol.support.user_modules import folder_with, module_of, source_of
from .function import FunctionFile, code_name


class ExpertSettings(Settings, frozen=True, kw_only=True):
    def users_code(self) -> UsersCode | None:
        return None


class Function(ExpertSettings, frozen=True, kw_only=True):
    """A Python function of a state, which returns the value of each action, or only an action."""

    function: str  # "module:name"
    batched: bool = False  # it takes many states at once
    folder: str = "."  # searched for the module, after the installed packages

    def resolved(self, folder: Path) -> Self:
        if not (module := module_of(self.function)):
            return self
        found = replace(self, folder=folder_with(module, beside(folder, self.folder)))
        if found.users_code() and not source_of(module, found.folder):
            raise BadInput(
                f"expert.function = {self.function!r} cannot be imported: no module {module!r} is "
                f"installed, or in {found.folder}"
            )
        return found

    def users_code(self) -> UsersCode | None:
        if self.function.startswith("tutelage."):
            return None
        return UsersCode(
            code_name(self.function), self.function, module_of(self.function), self.folder
        )

    def file(self, home: Path) -> FunctionFile:
        return FunctionFile(self.function, self.folder, self.batched, str(home))


class Network(ExpertSettings, frozen=True, kw_only=True):
    """A trained network in a file. It is a function whose code is ours."""

    kind_name: ClassVar[str]
    library: ClassVar[str]

    load: str

    def resolved(self, folder: Path) -> Self:
        require(self.library, f"an expert of the kind {self.kind_name!r}", self.kind_name)
        if not Path(path := beside(folder, self.load)).is_file():
            raise BadInput(f"expert.load: there is no file {path}")
        return replace(self, load=path)

    def users_code(self) -> UsersCode:
        return UsersCode(code_name("", self.load), self.load, self.library)

    def file(self, home: Path) -> FunctionFile:
        function = f"{__package__}.networks:open_{self.kind_name}"
        return FunctionFile(function, str(home), False, str(home), model=self.load)


class StableBaselines(Network, frozen=True, kw_only=True):
    kind_name: ClassVar[str] = "sb3"
    library: ClassVar[str] = "stable_baselines3"


class Onnx(Network, frozen=True, kw_only=True):
    kind_name: ClassVar[str] = "onnx"
    library: ClassVar[str] = "onnxruntime"


class Nobody(ExpertSettings, frozen=True, kw_only=True):
    """For a teacher that brings its own knowledge."""


class Made(ExpertSettings, frozen=True, kw_only=True):
    load: str | None = None  # an expert's file from an earlier run

    def resolved(self, folder: Path) -> Self:
        return replace(self, load=beside(folder, self.load)) if self.load else self


class Optimal(Made, frozen=True, kw_only=True):
    """By value iteration on the task's model."""

    segments: Annotated[int, Meta(ge=2, le=2000)] = 200  # of each dimension of the state


class Learned(Made, frozen=True, kw_only=True):
    """The best of several students that learn without advice, as in the paper."""

    added_later: ClassVar[tuple[str, ...]] = ("steps",)

    learners: Annotated[int, Meta(ge=1, le=10_000)] = 100
    episodes: Count = 2000
    steps: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # in place of `episodes`
    student: dict[str, Any] = field(default_factory=dict)  # the learners' settings
