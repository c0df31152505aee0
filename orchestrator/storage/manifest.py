"""run.json: what a run is, and how far it has come. Only `folder.RunFolder` writes it."""

import json
import math
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from ...protocol.errors import BadInput
from ...protocol.support.seeds import SEED_BITS
from ...protocol.world import World

FORMAT = 3
KEY = ("task", "student", "teacher", "budget")
"""What names a condition, in every table."""

SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".r", ".R", ".jl", ".rb", ".lua", ".pl"}
UNATTRIBUTED = "earlier files"  # in `Manifest.code`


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
    played_as: int | None = None  # the tag of its sessions, if they are another condition's

    @property
    def key(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KEY}

    @property
    def label(self) -> str:
        return f"{self.student} with {self.teacher} at budget {self.budget}"

    @property
    def sessions_tag(self) -> int:
        return self.tag if self.played_as is None else self.played_as


def session_folder(run: Path, tag: int, label: str, session: int, role: str) -> Path:
    """Where an agent's files are kept."""
    words = re.sub(r"[^\w=.]+", "-", label)[:60]
    return run / "sessions" / f"{tag}-{words}" / str(session) / role


class CodeRecord(Struct, kw_only=True):
    """What is known of a user's task, expert or program."""

    files: dict[str, str] = field(default_factory=dict)  # the digest of each that it reads
    rewritten: dict[str, str] = field(default_factory=dict)  # read and written: as a run left each
    watched: bool = False  # those files are known, and not guessed from its command
    reported: bool = False  # it has played sessions that are stored, and so must not change
    revision: int = 0  # how often it changed before that; what is prepared is keyed on this


class Score(Struct, frozen=True, kw_only=True):
    """Means over some episodes."""

    episodes: int
    steps: float
    reward: float
    reward_sd: float
    success: float | None

    @property
    def reward_error(self) -> float:
        return self.reward_sd / math.sqrt(self.episodes)


class Manifest(Struct, frozen=True, kw_only=True):
    """docs/results.md explains each field."""

    format: int = FORMAT
    status: Literal["running", "finished", "interrupted", "failed"] = "running"
    experiment: dict[str, Any]
    identity: dict[str, str]
    code: dict[str, CodeRecord] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    survey: dict[str, Any] | None = None
    seed_bits: int = SEED_BITS
    versions: dict[str, str]
    releases: list[str] = field(default_factory=list)
    libraries: str = ""
    fingerprints: list[str] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    random_play: Score | None = None

    # These describe the tables, and so change only when a run finishes.
    finished_sessions: int = 0
    world: World | None = None
    imposed_cap: int | None = None
    state_names: list[str] = field(default_factory=list)
    experts: list[dict[str, Any]] = field(default_factory=list)
    conditions: list[ConditionRecord] = field(default_factory=list)
    messages: dict[str, int] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        return "steps" if "steps" in self.experiment else "episodes"

    @property
    def length(self) -> int:
        """Of a session, in its `unit`."""
        return int(self.experiment[self.unit])


def read_manifest(folder: Path) -> Manifest:
    path = folder / "run.json"
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored["format"]) in (1, 2, FORMAT):
            stored = _from_format_1(stored) if found == 1 else stored  # format 3 only adds to 2
            return msgspec.convert(stored | {"format": FORMAT}, Manifest)
    except OSError as error:
        raise BadInput(f"{folder} holds no run: cannot read run.json: {error.strerror}") from None
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise BadInput(f"{path} is not the record of a Tutelage run") from None
    raise BadInput(f"{path} has format {found}, and this release reads up to {FORMAT}: upgrade")


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    for number, condition in enumerate(stored.get("conditions", ())):
        condition.setdefault("tag", number)  # 0.1.0 numbered them in order
    # It listed modules by name beside the files, and did not say whose each was.
    programs = stored.get("programs", {})
    files = {path: own for path, own in programs.items() if Path(path).suffix in SCRIPTS}
    code = {UNATTRIBUTED: {"files": files, "watched": True, "reported": True}} if files else {}
    return stored | {"code": code, "seed_bits": 48}
