"""Settings of tasks and agents: typed once, and checked alike in a file and on the wire."""

import difflib
import pkgutil
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Generic, Self, TypeVar, cast

import msgspec
from msgspec import Meta, Struct, inspect

from .batch import Spec
from .errors import BadInput

Share = Annotated[float, Meta(ge=0, le=1)]
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
NotNegative = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=10**6)]
Label = Annotated[str, Meta(max_length=200)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of an experiment file. `__post_init__` may raise ValueError to refuse it."""

    @classmethod
    def presets(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that depend on what else the table says."""
        return {}

    def located(self, folder: Path) -> Self:
        """These settings with their paths taken from the experiment's folder."""
        return self

    def default_name(self, kind: str) -> str:
        return kind

    @classmethod
    def numeric_keys(cls) -> set[str]:
        """The settings that take one number, and no list."""
        numeric = set()
        for field in cast(inspect.StructType, inspect.type_info(cls)).fields:
            types = {type(option) for option in getattr(field.type, "types", [field.type])}
            if types & {inspect.IntType, inspect.FloatType} and inspect.ListType not in types:
                numeric.add(field.encode_name)
        return numeric


Kind = TypeVar("Kind", bound=Settings)


def check(table: Mapping[str, Any], kind: type[Kind], where: str = "") -> Kind:
    """The table as settings, or BadInput that names the key at fault."""
    prefix = f"{where}." if where else ""
    known = kind.__struct_encode_fields__
    for key in table:
        if key not in known:
            raise BadInput(f"unknown key {prefix + key!r}{suggestion(key, known)}")
    try:
        return msgspec.convert({**kind.presets(table), **table}, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).removesuffix("`").partition(" - at `$.")
        value = table.get(re.split(r"[.\[]", path)[0])
        shown = f" = {value!r:.60}" if value is not None else ""
        place = (prefix + path).removesuffix(".") or "experiment"
        raise BadInput(f"{place}{shown}: {problem[0].lower()}{problem[1:]}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; choose from {', '.join(known)}"


class Registry(Generic[Kind]):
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

    def spec(self, settings: Kind, **files: str) -> Spec:
        path = f"{type(settings).__module__}:{type(settings).__name__}"
        kind = next(k for k, found in self.kinds.items() if f"{self.package}.{found}" == path)
        return Spec(kind, msgspec.to_builtins(settings), files)
