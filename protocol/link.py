"""Messages to and from one peer, with a deadline on every wait."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import zmq

from . import messages, rules
from .errors import Fault, broke, printable
from .line import PULSE, Line
from .messages import MAX_BYTES, VERSION, AnyMessage, Busy, Error, Message

Reply = TypeVar("Reply", bound=Message)

# All in seconds.
TO_START = 10.0  # added to the deadline while a role starts, or prepares a batch
BUSY_FOR = 2.0  # the least that one `busy` buys
MOST_BUSY = 600.0  # the most that `busy` can add to one wait
IDLE = 7 * 24 * 3600.0  # for which a role waits for its next request


class Link(Line):
    def __init__(self, peer: str, deadline: float) -> None:
        super().__init__()
        self.peer, self.seq, self.heard = peer, 0, False
        self.largest, self.most_busy = MAX_BYTES, MOST_BUSY
        self.while_waiting: Callable[[], None] = lambda: None  # called at each pulse of a wait
        self.overhear: Callable[[bool, bytes], None] | None = None  # whether sent, and what
        self.allow(deadline)

    def allow(self, deadline: float, grace: float = 0.0) -> None:
        """Set the deadline of every later wait."""
        self.deadline, self.grace = deadline, grace

    @contextmanager
    def starting(self) -> Iterator[None]:
        self.grace += TO_START
        try:
            yield
        finally:
            self.grace -= TO_START

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def send(self, message: Message) -> None:
        data = messages.encode(message)
        if len(data) > MAX_BYTES:  # ZeroMQ would drop the connection without a word
            raise Fault(f"a message for the {self.peer} is over {MAX_BYTES >> 20} MiB")
        self.send_bytes(data)

    def send_bytes(self, data: bytes) -> None:
        left = self.deadline + self.grace
        while not (self.handshakes or self.met(PULSE)):
            left = self._count_down(left)
            self.while_waiting()
        try:
            self.socket.send(data)
        except zmq.Again:  # it has gone, and its last words may say why
            raise self.unexpected(self.receive(), "nothing") from None
        if self.overhear:
            self.overhear(True, data)

    def offer(self, message: Message) -> None:
        """Send a message that needs no reply, if the peer is there to take it."""
        data = messages.encode(message)
        with suppress(zmq.Again):
            self.socket.send(data, zmq.NOBLOCK)
            if self.overhear:
                self.overhear(True, data)

    def receive(self) -> AnyMessage:
        left, busy_since = self.deadline + self.grace, 0.0
        while True:
            try:
                message = self._read(self.socket.recv())
            except zmq.Again:
                left = self._count_down(left)
            else:
                if type(message) is not Busy:
                    self.heard = True
                    return message
                left = max(self.deadline + self.grace, BUSY_FOR)
                busy_since = busy_since or time.monotonic()
                if time.monotonic() - busy_since > self.deadline + self.most_busy:
                    raise Fault(f"{self._late()}, and {self.most_busy:g} s more of being busy")
            self.while_waiting()

    def expect(self, kind: type[Reply]) -> Reply:
        """The reply to the last request."""
        reply = self.receive()
        if isinstance(reply, kind) and reply.seq == self.seq:
            return reply
        raise self.unexpected(reply, f"{messages.name(kind)} {self.seq}")

    def check_idle(self) -> None:
        """A peer that owes no reply must be silent, and still there."""
        if self.heard and self.socket.poll(0):
            raise self.unexpected(self._read(self.socket.recv()), "nothing")
        self._check_there()

    def unexpected(self, message: Message, expected: str) -> Fault:
        if isinstance(message, Error):
            return Fault(f"the {self.peer} gave up: {printable(message.reason[:4000])}")
        got = f"{messages.name(type(message))} {message.seq}"
        return self.broke(rules.IN_TURN, f"expected {expected}, got {got}")

    def broke(self, rule: str, detail: str) -> Fault:
        return broke(self.peer, rule, detail)

    def _read(self, data: bytes) -> AnyMessage:
        if self.overhear:
            self.overhear(False, data)
        if len(data) > self.largest:
            raise self.broke(
                rules.SMALL_ENOUGH, f"expected {self.largest:,} bytes, got {len(data):,}"
            )
        try:
            message: AnyMessage = messages.decode(data)
        except messages.MALFORMED as error:
            if (version := messages.version_in(data)) != VERSION:
                raise self.broke(rules.SAME_VERSION, f"expected {VERSION}, got {version}") from None
            problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
            detail = f"{printable(problem[:200])}; it starts {data[:12].hex(' ')}"
            raise self.broke(rules.WELL_FORMED, detail) from None
        return message

    def _count_down(self, left: float) -> float:
        """Pulses are counted, not the clock, so that suspending a whole job trips no deadline."""
        self._check_there()
        if left <= PULSE:
            raise Fault(self._late()) from None
        return left - PULSE

    def _check_there(self) -> None:
        if trouble := self.trouble():
            raise Fault(f"the {self.peer} {trouble}") from None

    def _late(self) -> str:
        extra = f" (and {TO_START:g} s to start)" if self.grace >= TO_START else ""
        absent = "" if self.met() else "never connected, and so "
        return f"the {self.peer} {absent}missed its deadline of {self.deadline:g} s{extra}"
