"""Every message of the protocol, and its msgpack encoding. docs/protocol.md specifies them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import replace

from . import rows
from .errors import Fault, printable, traceback_of, with_traceback
from .specs import Batch, Brief, Value
from .support.arrays import Arrays
from .world import World

VERSION = 2
MAX_BYTES = 256 * 2**20
MAX_REPLY_BYTES = 2**20  # from an agent, unless it was asked to hand back what it learned
LOG, FILE = "log", "file"  # how the names of a program's arrays in `kept` start
MAX_TRACEBACK = 100_000  # characters

Version = Annotated[int, Meta(ge=1, le=VERSION)]
AgentRole = Literal["student", "teacher"]


class Message(
    Struct, frozen=True, forbid_unknown_fields=True, tag_field="type", tag=str.lower, gc=False
):
    seq: int  # a request's number, which its reply repeats


class Hello(Message, frozen=True):
    """An agent's first message, and the only one that it sends unasked."""

    version: Version
    role: AgentRole
    max_lanes: Annotated[int, Meta(ge=1)] | None = None


class Begin(Message, frozen=True):
    version: Version
    world: World
    episodes: int
    look_ahead: bool
    brief: Brief
    deadline: float = 60.0
    alone: bool | UnsetType = UNSET  # see `Batch.alone`
    steps: int = 0
    frame: list[int] = field(default_factory=list)  # the shape of a question's, if it has one

    @classmethod
    def of(cls, batch: Batch, world: World, brief: Brief, frame: Sequence[int] = ()) -> Self:
        """In the lowest version that can describe the batch."""
        alone = UNSET if batch.alone is None else batch.alone
        begin = cls(0, 1, world, batch.episodes, batch.look_ahead, brief, alone=alone)
        begin = replace(begin, steps=batch.steps, frame=[*frame])
        return replace(begin, version=2) if begin.beyond_version_1() else begin

    def beyond_version_1(self) -> list[str]:
        features = {
            "sessions in steps": self.steps,
            "observations that are not short vectors": not self.world.is_vector,
            "action masks": self.world.masked,
            "rendered frames": self.frame,
            "experts that are networks or have a linear part": any(
                file.keys() & {"runs", "linear"} for file in self.brief.files.values()
            ),
        }
        return [name for name, used in features.items() if used]

    @property
    def observation_row(self) -> np.dtype[Any]:
        return rows.observation(self.world, self.look_ahead, bool(self.steps))

    @property
    def question_row(self) -> np.dtype[Any]:
        return rows.question(self.world, bool(self.steps), self.frame)

    @property
    def most_steps(self) -> int:
        """Of one session, and so the most of a budget that it could use."""
        return self.steps or self.episodes * self.world.step_cap


class Join(Message, frozen=True):
    """An agent is ready. A teacher says what it signs up for, in all lanes or lane by lane."""

    announcements: bool | list[bool] = False
    watches: bool | list[bool] = False
    advises: bool | list[bool] = True


class Observe(Message, frozen=True):
    rows: bytes
    announce: bool


class Announce(Message, frozen=True):
    rows: bytes


class Consult(Message, frozen=True):
    rows: bytes


class Advise(Message, frozen=True, omit_defaults=True):
    rows: bytes
    expert_calls: bytes | None = None  # from a teacher that counts them: one byte for each row
    frames: bool = True  # whether the next questions are to be rendered


class Step(Message, frozen=True):
    rows: bytes


class End(Message, frozen=True):
    """The batch is over."""


class Kept(Message, frozen=True):
    arrays: Arrays = field(default_factory=dict)


class Stop(Message, frozen=True):
    """No batch will follow: exit."""


class Busy(Message, frozen=True, omit_defaults=True):
    """The reply will take longer, as when kernels are compiled: start the deadline again."""

    keeps: bool = False  # the agent will have measures or files to hand back when the batch ends


class Error(Message, frozen=True, omit_defaults=True):
    """The sender cannot go on, and says why."""

    reason: str
    role: str | None = None  # the one at fault, which only the environment may say
    rule: str | None = None
    traceback: str | None = None  # of users' code

    @classmethod
    def of(cls, error: Exception) -> Self:
        role, rule = getattr(error, "role", None), getattr(error, "rule", None)
        return cls(0, str(error), role, rule, traceback_of(error)[-MAX_TRACEBACK:] or None)

    def fault(self, message: str, role: str | None) -> Fault:
        return with_traceback(Fault(printable(message), role, self.rule), self.traceback)


class Open(Message, frozen=True):
    """The orchestrator's first message to the environment."""

    version: Version
    deadline: float


class Ready(Message, frozen=True):
    """Every agent has said hello."""

    max_lanes: dict[str, int]  # of the agents that have a limit


class Play(Message, frozen=True, omit_defaults=True):
    """The orchestrator hands the environment a batch."""

    batch: Batch
    colocated: bool = False  # it is to build the agents in its own process


class Finished(Value, frozen=True):
    """Records made since the last report. Those of a lane are complete once it is in `lanes`."""

    episodes: bytes = b""
    evaluations: bytes = b""
    ledger: bytes = b""
    lanes: list[int] = field(default_factory=list)


class Progress(Message, frozen=True):
    episodes_played: int
    finished: Finished
    steps_played: int = 0
    needs_done: bool = False  # no session is whole without what its agents hand back


class Done(Message, frozen=True):
    """The last report on a batch."""

    messages: dict[str, int]
    student: Arrays
    teachers: list[Arrays]
    films: list[list[bytes]] = field(default_factory=list)  # see `Batch.film`


class _PackedArray(Value, frozen=True):
    dtype: Literal["<f8", "<f4", "<i8", "<i4", "|u1"]
    shape: list[int]
    data: bytes


def _pack_array(array: Any) -> _PackedArray:
    return _PackedArray(array.dtype.str, list(array.shape), array.tobytes())


def _unpack_array(_: type, fields: Any) -> Any:
    packed = msgspec.convert(fields, _PackedArray)
    return np.frombuffer(packed.data, packed.dtype).reshape(packed.shape).copy()


AnyMessage = (
    Hello | Begin | Join | Observe | Announce | Consult | Advise | Step | End | Kept | Stop | Error
    | Busy | Open | Ready | Play | Progress | Done
)  # fmt: skip

encode = msgspec.msgpack.Encoder(enc_hook=_pack_array).encode
decode = msgspec.msgpack.Decoder(AnyMessage, dec_hook=_unpack_array).decode
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What `decode` raises on bytes that are not a message."""


def name(kind: type[Message]) -> str:
    return kind.__name__.lower()


class _Versioned(Struct):
    version: int


def version_in(data: bytes) -> int:
    """The version that a message claims, whatever else is wrong with it."""
    try:
        return msgspec.msgpack.decode(data, type=_Versioned).version
    except MALFORMED:
        return VERSION
