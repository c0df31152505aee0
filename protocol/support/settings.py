"""Settings of tasks and agents: typed once, and checked alike in a file and on the wire."""

import difflib
import json
import os
import pkgutil
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self, cast

import msgspec
from msgspec import Meta, Struct, inspect

from ..errors import BadInput
from ..specs import Spec
from .script_objects import without_digests

Share = Annotated[float, Meta(ge=0, le=1)]
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
NotNegative = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=10**6)]
Label = Annotated[str, Meta(max_length=200)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of an experiment file. `__post_init__` may raise ValueError to refuse it."""

    internal: ClassVar[tuple[str, ...]] = ()  # fields that roles are sent, and users never write
    # Fields that stored runs may lack. When empty or false they are left out, so that digests hold.
    added_later: ClassVar[tuple[str, ...]] = ()
    swept_as_lists: ClassVar[tuple[str, ...]] = ()  # lists, which a list of lists sweeps

    @classmethod
    def presets(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that depend on what else the table says."""
        return {}

    def resolved(self, folder: Path) -> Self:
        """These settings with their paths taken from the experiment's folder."""
        return self

    def default_name(self, kind: str) -> str:
        return kind

    @classmethod
    def numeric_keys(cls) -> set[str]:
        """The settings that take one number, and no list."""
        return {
            key
            for key, options in _options(cls).items()
            if any(isinstance(option, inspect.IntType | inspect.FloatType) for option in options)
            and not any(isinstance(option, inspect.ListType) for option in options)
        }


def check[Kind: Settings](table: Mapping[str, Any], kind: type[Kind], where: str = "") -> Kind:
    """The table as settings, or BadInput that names the key at fault."""
    prefix = f"{where}." if where else ""
    known = _options(kind)
    for key in table:
        if key not in known:
            raise BadInput(f"unknown key {prefix + key!r}{suggestion(key, known)}")
    table = {key: _word(value, known[key], prefix + key) for key, value in table.items()}
    try:
        return msgspec.convert({**kind.presets(table), **table}, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).removesuffix("`").partition(" - at `$.")
        value = table.get(re.split(r"[.\[]", path)[0])
        shown = f" = {value!r:.60}" if value is not None else ""
        place = (prefix + path).removesuffix(".") or "experiment"
        if problem == "Expected `array`, got `str`" and path in table:
            problem = f"Expected a list, as in {json.dumps(str(value).split()):.80}"
        raise BadInput(f"{place}{shown}: {problem[0].lower()}{problem[1:]}") from None


def beside(folder: Path, path: str) -> str:
    """A path as a user wrote it, in an experiment that is kept in this folder."""
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on "~nobody")


def expanded(command: list[str]) -> list[str]:
    """No shell reads a command, but everybody expects `~/` to be their home."""
    return [beside(Path(), word) if word.startswith("~/") else word for word in command]


@cache
def _options(kind: type[Settings]) -> dict[str, Sequence[inspect.Type]]:
    """For each key, the types that it may have."""
    fields = cast(inspect.StructType, inspect.type_info(kind)).fields
    return {field.encode_name: getattr(field.type, "types", [field.type]) for field in fields}


def _word(value: Any, options: Sequence[inspect.Type], place: str) -> Any:
    """Where a setting is one of a few words, that word, in whatever letter case it came."""
    words = [
        str(w) for kind in options if isinstance(kind, inspect.LiteralType) for w in kind.values
    ]
    if not (words and isinstance(value, str)):
        return value
    if (word := value.strip().lower()) not in words:
        choices = [*words, *(["a number"] if len(options) > 1 else [])]
        raise BadInput(f"{place} = {value!r:.60}: unknown value{suggestion(word, choices)}")
    return word


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; choose from {', '.join(known)}"


class Registry[Kind: Settings]:
    """Kinds by name. A kind's module is imported only when it is used."""

    def __init__(self, role: str, package: str, kinds: dict[str, str]) -> None:
        self.role, self.package, self.kinds = role, package, kinds

    def find(self, kind: str, where: str = "") -> type[Kind]:
        if kind not in self.kinds:
            raise BadInput(f"{where}: unknown kind {kind!r}{suggestion(kind, self.kinds)}")
        found: type[Kind] = pkgutil.resolve_name(f"{self.package}.{self.kinds[kind]}")
        return found

    def load(self, spec: Spec, where: str = "") -> Kind:
        return check(spec.settings, self.find(spec.kind, where), where)

    def table(self, settings: Kind) -> dict[str, Any]:
        """As an experiment file would have it."""
        spec = self.spec(settings)
        return {"kind": spec.kind} | {
            key: value for key, value in spec.settings.items() if key not in settings.internal
        }

    def spec(self, settings: Kind, **files: str) -> Spec:
        path = f"{type(settings).__module__}:{type(settings).__name__}"
        kind = next(k for k, found in self.kinds.items() if f"{self.package}.{found}" == path)
        table = msgspec.to_builtins(settings)
        return Spec(
            kind, {k: v for k, v in table.items() if v or k not in settings.added_later}, files
        )


class AgentSettings(Settings, frozen=True, kw_only=True):
    name: Label = ""  # the label in results; by default the kind

    def program(self) -> tuple[str, ...]:
        """The command that starts it. Only the kind "external" has one."""
        return tuple(expanded(getattr(self, "command", [])))

    def users_code(self) -> UsersCode | None:
        if not (command := self.program()):
            return None
        return UsersCode(program_name(command), [command, getattr(self, "options", {})])


class UsersCode(NamedTuple):
    """A task, an expert or a program that is not built in."""

    name: str  # in run.json
    arguments: object = None  # settings that are passed to it, among which may be files' names
    module: str = ""
    folder: str = ""  # searched for the module
    isolated: bool = False  # it is known to need a process for each session
    repeats: bool = True


def program_name(command: Sequence[str]) -> str:
    """The command without the folders of its absolute paths, which differ between machines."""
    return without_digests(" ".join(re.sub(r"(^|=)/.*/", r"\1", word) for word in command))


def all_digits(value: float) -> str:
    """As short as it can be without losing one."""
    return f"{value:g}" if float(f"{value:g}") == value else repr(value)


def require(module: str, needed_by: str, extra: str) -> None:
    """Refuse unless an optional dependency is installed."""
    if not find_spec(module):
        raise BadInput(f"{needed_by} needs {module}: install Tutelage's `{extra}` extra")
