"""run.json: what a run is, and how far it has come. Only `folder.RunFolder` writes it."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from ...protocol.errors import BadInput
from ...protocol.specs import World

FORMAT = 1
KEY = ("task", "student", "teacher", "budget")
"""What names a condition, in every table."""


class ConditionRecord(Struct, frozen=True, kw_only=True):
    task: str
    student: str
    teacher: str
    budget: int
    kind: str  # the teacher's
    givers: list[str]  # the teacher's name, or those of a vote's members
    class_size: int
    learned: bool
    trainings: int
    swept: dict[str, float]
    tuned: dict[str, float]
    tag: int

    @property
    def key(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KEY}

    @property
    def label(self) -> str:
        return f"{self.student} with {self.teacher} at budget {self.budget}"


class Manifest(Struct, frozen=True, kw_only=True):
    """docs/results.md explains each field."""

    format: int = FORMAT
    status: Literal["running", "finished", "interrupted", "failed"] = "running"
    experiment: dict[str, Any]
    identity: dict[str, str]
    programs: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str]
    releases: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)

    # These describe the tables, and so change only when a run finishes.
    finished_sessions: int = 0
    world: World | None = None
    state_names: list[str] = field(default_factory=list)
    experts: list[dict[str, Any]] = field(default_factory=list)
    conditions: list[ConditionRecord] = field(default_factory=list)
    messages: dict[str, int] = field(default_factory=dict)


def read_manifest(folder: Path) -> Manifest:
    path = folder / "run.json"
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored["format"]) == FORMAT:
            for number, condition in enumerate(stored.get("conditions", ())):
                condition.setdefault("tag", number)  # 0.1.0 numbered them in order
            return msgspec.convert(stored, Manifest)
    except OSError as error:
        raise BadInput(f"{folder} holds no run: cannot read run.json: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"{path} is not the record of a Tutelage run") from None
    raise BadInput(f"{path} has format {found}, and this release reads {FORMAT}: upgrade")
