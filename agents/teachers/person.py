"""A person as the teacher. This process shows each step at a *desk*, which `tutelage teach` serves.

What the person has done already is played again from the file "journal", with no desk.
"""

import time
from typing import Annotated, ClassVar

import msgspec
import zmq
from msgspec import Meta, field

from ...protocol.errors import Fault
from ...protocol.messages import Begin, Join
from ...protocol.roles import BuiltTeacher
from ...protocol.rows import NO_ACTION
from ...protocol.specs import Value
from ...protocol.support.arrays import Array, Record
from ...protocol.support.png import as_png
from ...protocol.support.settings import Label
from ...protocol.support.user_code import busy
from ...protocol.transport.connection import IDLE, Context
from .base import TeacherSettings

GLIMPSE = 0.1  # seconds between the steps that are shown while the student practises
MOST_NUMBERS, LARGEST_SIDE = 64, 720  # of a state that is shown, and of a picture

Place = tuple[int, int]  # an episode and a step


class Person(TeacherSettings, frozen=True, kw_only=True):
    internal: ClassVar[tuple[str, ...]] = ("desk",)
    has_expert: ClassVar[bool] = False

    actions: list[Label] = field(default_factory=list)  # their names; by default the task's
    speed: Annotated[float, Meta(ge=0.5, le=60)] = 10.0  # steps a second, at first
    frames: bool = True  # by default, whether the task renders
    desk: str = ""  # its address

    def __post_init__(self) -> None:
        if self.noise or self.feedback != "action" or self.class_size > 1 or self.expert:
            raise ValueError("noise, feedback, class_size and expert are not for a person")

    def program(self) -> tuple[str, ...]:
        return "python", "-P", "-m", "tutelage.agents", "person"

    def users_code(self) -> None:
        return None

    def sees_frames(self) -> bool:
        return self.frames


class Moment(Value, frozen=True):
    """One step, as the desk is told of it."""

    session: int
    place: Place
    played: float  # the share of the session
    ended: bool  # the episode
    open: bool
    announced: int
    remaining: int
    allowed: list[bool]
    state: list[float]
    picture: bytes  # PNG
    episodes: list[tuple[int, float]]  # the steps and reward of those that ended since the last


class Answer(Value, frozen=True):
    action: int = NO_ACTION
    silent_until: Place = (0, 0)  # the student practises at full speed until then


class Relay:
    """The teacher of one session."""

    def __init__(self, begin: Begin) -> None:
        (lane,), (spec,) = begin.brief.lanes, begin.brief.agents
        self.begin, self.session, self.address = begin, lane.session, spec.settings["desk"]
        journal = begin.brief.files[spec.files["journal"]]
        pieces, marks = (
            own[own[:, 0] == lane.session, 1:] for own in (journal["pieces"], journal["marks"])
        )
        self.given = {(episode, step): rest for episode, step, *rest in pieces.tolist()}
        self.taught_until: Place = max(map(tuple, marks.tolist()), default=(0, 0))
        self.silent_until, self.next_glimpse = self.taught_until, 0.0
        self.showing, self.earned = self.taught_until == (0, 0), 0.0
        self.episodes: list[tuple[int, float]] = []
        self.desk: zmq.SyncSocket | None = None

    def wants_frames(self) -> bool:
        return self.showing

    def advise(self, questions: Array, advice: Array, expert_calls: Array) -> None:
        asked = questions[0]
        place, ended = (int(asked.episode), int(asked.step)), asked.terminated or asked.truncated
        self.earned = self.earned + asked.reward if asked.step else 0.0
        if ended:
            self.episodes.append((int(asked.step), float(self.earned)))
        done = asked.total_steps[0] if self.begin.steps else asked.episode + bool(ended)
        action, played = NO_ACTION, float(done / self.begin.episodes)
        if place < self.taught_until:
            action = self._as_before(place, asked)
        elif self.showing or played == 1:
            answer = self._ask(asked, place, played, bool(ended))
            action, self.silent_until = answer.action, answer.silent_until
            self.next_glimpse = time.monotonic() + GLIMPSE
        following = (place[0] + 1, 0) if ended else (place[0], place[1] + 1)
        glimpse = following > self.taught_until and time.monotonic() > self.next_glimpse
        self.showing = following >= self.silent_until or glimpse
        advice[0], expert_calls[0] = (action, NO_ACTION), 0

    def _as_before(self, place: Place, asked: Record) -> int:
        announced, action = self.given.get(place, (asked.announced, NO_ACTION))
        if announced != asked.announced:
            raise Fault(
                f"session {self.session} no longer plays as it did when it was taught, so the "
                "advice cannot be given again: put back the code that played it"
            )
        return int(action)

    def _ask(self, asked: Record, place: Place, played: float, ended: bool) -> Answer:
        if self.desk is None:
            self.desk = Context.instance().socket(zmq.REQ)
            self.desk.rcvtimeo, self.desk.linger = int(IDLE * 1000), 0
            self.desk.connect(self.address)
        state = self.begin.world.flat(asked["state"][None])[0, :MOST_NUMBERS]
        moment = Moment(
            self.session,
            place,
            played,
            ended,
            bool(asked.open),
            int(asked.announced),
            int(asked.remaining),
            (asked["mask"] != 0).tolist() or [True] * self.begin.world.actions,
            state.astype(float).tolist(),
            as_png(asked["frame"], LARGEST_SIDE) if self.begin.frame and self.showing else b"",
            self.episodes,
        )
        self.episodes = []
        with busy(IDLE):
            self.desk.send(msgspec.msgpack.encode(moment))
            return msgspec.msgpack.decode(self.desk.recv(), type=Answer)


def make_relay(begin: Begin) -> BuiltTeacher:
    return BuiltTeacher(Relay(begin), Join(0, announcements=True, watches=True))
