"""What the person is shown, and what each of their orders does. It runs in the server's loop.

The student waits at one moment until that is answered: by a press, or by the time running out while
it plays. Each moment that is shown gets a number, and a press names the one that it was made on.
"""

import asyncio
import base64
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from ...agents.teachers.person import Answer, Moment, Place
from ..storage.journal import END, Journal, Mark, Piece, Start

SPEEDS = (1, 2, 5, 10, 20, 40)  # steps a second
PRACTICE = 5  # episodes
BETWEEN_EPISODES = 0.8  # seconds, so that a late press does not land in the next episode
STALE = (
    0.5  # seconds after a moment was replaced, when a press that was made on it no longer counts
)
MARK_EVERY = 1.0  # seconds

Phase = Literal["preparing", "ready", "teaching", "finishing", "over"]


class Order(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """From the page."""

    do: Literal[
        "start", "advise", "play", "pause", "step", "faster", "slower", "practise", "finish",
        "next", "quit",
    ]  # fmt: skip
    view: int = 0
    action: int = 0
    reaction_time: Annotated[float, Meta(ge=0, le=1e7)] = 0.0
    participant: Annotated[str, Meta(max_length=200)] = ""


class Setting(NamedTuple):
    """What stays the same throughout a study."""

    journal: Journal
    condition: str  # its fingerprint
    actions: list[str]
    reason: str  # why the student asks, if it is one that does
    speed: float
    unadvised: Callable[[int], list[tuple[int, float]]]  # the episodes of a session, by its number


class Lesson:
    def __init__(self, setting: Setting, changed: Callable[[], None]) -> None:
        self.setting, self.changed, self.speed = setting, changed, setting.speed
        self.orders: asyncio.Queue[Order] = asyncio.Queue()
        self.view = self.first_open_view = 0  # presses on earlier views no longer count
        self.replaced_at: dict[int, float] = {}  # the latest views
        self.prepare()

    def prepare(self) -> None:
        self.phase: Phase = "preparing"
        self.moment: Moment | None = None
        self.playing, self.practises_until, self.marked_at = False, (0, 0), 0.0
        self.episodes: list[tuple[int, float]] = []
        self.unadvised: list[tuple[int, float]] = []
        self.picture, self.notice, self.outcome = "", "", dict[str, Any]()
        self.advice: dict[str, Any] | None = None  # the latest
        self.changed()

    def conclude(self, outcome: dict[str, Any]) -> None:
        self.phase, self.outcome = "over", outcome
        self.changed()

    async def answer(self, moment: Moment) -> Answer:
        self._show(moment)
        if moment.played == 1 and moment.ended:
            self.setting.journal.add(Mark(moment.session, *END))
            self.phase = "finishing"
            self.changed()
            return Answer()
        waited_from = time.monotonic()
        while True:
            wait = None
            if self._practising:
                wait = 0.0
            elif self.playing and not self._asked:
                lasts = BETWEEN_EPISODES if moment.ended else 1 / self.speed
                wait = waited_from + lasts - time.monotonic()
            if (order := await self._next_order(wait)) is None:
                return Answer(silent_until=self.practises_until)
            answer = self._obey(order, moment)
            self.changed()
            if answer is not None:
                return answer

    async def _next_order(self, wait: float | None) -> Order | None:
        if not self.orders.empty():
            return self.orders.get_nowait()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.orders.get(), None if wait is None else max(wait, 0))
        return None

    def _show(self, moment: Moment) -> None:
        if self.moment is None:
            self.unadvised = self.setting.unadvised(moment.session)
            resumed = moment.session in self.setting.journal.starts
            self.phase = "teaching" if resumed else "ready"
            self.notice = "You are back where you left off. Press Space to go on." * resumed
            while not self.orders.empty():
                self.orders.get_nowait()
        now = time.monotonic()
        self.replaced_at = {v: at for v, at in self.replaced_at.items() if now - at < STALE}
        self.replaced_at[self.view] = now
        practised = self.practises_until > (0, 0)
        self.view, self.moment = self.view + 1, moment
        self.episodes += moment.episodes
        if moment.picture:
            self.picture = "data:image/png;base64," + base64.b64encode(moment.picture).decode()
        if practised and not self._practising:
            self.practises_until, self.playing = (0, 0), False
            self.notice = "Practice is over. Press Space to watch it play."
        if practised or moment.ended or moment.place[1] == 0 or self._asked:
            self.first_open_view = self.view
        if self.phase != "ready" and now - self.marked_at > MARK_EVERY:
            self._mark(moment.place)
        self.changed()

    def _obey(self, order: Order, moment: Moment) -> Answer | None:
        """An answer, if the order lets the student go on."""
        if self.phase == "ready" and order.do == "start":
            label = order.participant.strip() or str(moment.session + 1)
            self.setting.journal.add(Start(moment.session, label, self.setting.condition))
            self.phase, self.playing = "teaching", True
        elif self.phase != "teaching":
            return None
        elif order.do == "advise":
            return self._advise(order, moment)
        elif order.do == "faster":
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        elif order.do == "slower":
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)
        elif order.do == "pause":
            self.playing, self.practises_until = False, (0, 0)
            self._mark(moment.place)
        elif order.do in ("play", "step"):
            self.playing, self.practises_until, self.notice = order.do == "play", (0, 0), ""
            return Answer()
        elif order.do in ("practise", "finish"):
            self.practises_until = END if order.do == "finish" else (moment.place[0] + PRACTICE, 0)
            self.notice = ""
        return None

    def _advise(self, order: Order, moment: Moment) -> Answer | None:
        if refusal := self._refusal(order, moment):
            self.notice = f"{refusal} Nothing was spent."
            return None
        name = self.setting.actions[order.action]
        if order.action == moment.announced and not self._asked:
            self.notice = f"It was going to choose {name} anyway. Nothing was spent."
            return None if self.playing else Answer()
        (episode, step), took = moment.place, round(order.reaction_time, 3)
        piece = Piece(moment.session, episode, step, moment.announced, order.action, took)
        self.setting.journal.add(piece)
        self.first_open_view = self.view + 1
        instead = self.setting.actions[moment.announced]
        self.advice = {"action": name, "instead": instead, "place": moment.place}
        self.advice |= {"picture": self.picture, "view": self.view}
        self.notice = ""
        return Answer(order.action)

    def _refusal(self, order: Order, moment: Moment) -> str:
        replaced = self.replaced_at.get(order.view, -STALE)
        recent = self.playing and time.monotonic() - replaced < STALE
        if not moment.remaining:
            return "You have no advice left."
        if self._practising:
            return "The student is practising."
        if moment.ended:
            return "That episode is over."
        if not moment.open:
            return "This student takes advice only when it asks."
        if order.view < self.first_open_view or not (order.view == self.view or recent):
            return "That moment had passed."
        if not (0 <= order.action < len(moment.allowed) and moment.allowed[order.action]):
            return "That action is not allowed here."
        return ""

    def _mark(self, place: Place) -> None:
        assert self.moment is not None
        self.setting.journal.add(Mark(self.moment.session, *place))
        self.marked_at = time.monotonic()

    @property
    def _practising(self) -> bool:
        return self.moment is not None and self.moment.place < self.practises_until

    @property
    def _asked(self) -> bool:
        return (
            bool(self.setting.reason and self.moment and self.moment.open) and not self._practising
        )

    def shown(self) -> dict[str, Any]:
        """All that the page draws."""
        moment = self.moment and msgspec.structs.replace(self.moment, picture=b"", episodes=[])
        return {
            "phase": self.phase,
            "view": self.view,
            "moment": moment,
            "picture": self.picture,
            "playing": self.playing,
            "practising": self._practising,
            "asked": self.setting.reason if self._asked else "",
            "speed": self.speed,
            "notice": self.notice,
            "advice": self.advice,
            "episodes": self.episodes,
            "unadvised": self.unadvised,
            "outcome": self.outcome,
        }
