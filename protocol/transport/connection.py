"""Messages to and from one peer over a ZeroMQ socket, with a deadline on every wait.

ZeroMQ hides connections: it queues for a peer that is gone, and reconnects without a word. A role
that came back would have lost its state, so here a second connection counts as a lost first one.
"""

import secrets
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import zmq

from .. import messages, rules
from ..errors import Fault, broke, printable
from ..messages import MAX_BYTES, VERSION, AnyMessage, Busy, Error, Message
from ..support.operating_system import require_spare_files
from .tcp_checks import ListenerProbe, host_is_lost

POLL_SECONDS = 0.1
"""Seconds that one send or receive may block, so that a waiting role can check on its peers."""

HUNG_UP = (
    "hung up: it died, became unreachable, closed its socket, "
    f"or sent a message over {MAX_BYTES >> 20} MiB"
)
REFUSED = "refused this key: it is another role's, from another set of keys, or already in use"

SPARE_FILES = 12  # for ZeroMQ's threads and one connection; with too few it aborts, or stalls

_REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_CUT_SHORT = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_OPENED = zmq.EVENT_ACCEPTED | zmq.EVENT_CONNECTED


class Context(zmq.Context[zmq.SyncSocket]):
    """Our own, so that ending it leaves alone the sockets of a user's program."""

    _instance = None

    def __init__(self, io_threads: int = 1) -> None:
        super().__init__(io_threads)
        self.set(zmq.MAX_SOCKETS, self.get(zmq.SOCKET_LIMIT))  # the default holds 341 connections


# All in seconds.
START_GRACE = 10.0  # added to the deadline while a role starts, or prepares a batch
BUSY_FOR = 2.0  # the least that one `busy` buys
MAX_BUSY = 600.0  # the most that `busy` can add to one wait
IDLE = 7 * 24 * 3600.0  # for which a role waits for its next request


class Connection:
    def __init__(self, peer: str, deadline: float) -> None:
        require_spare_files(SPARE_FILES)
        self.socket: zmq.SyncSocket = Context.instance().socket(zmq.DEALER)
        self.socket.rcvtimeo = self.socket.sndtimeo = round(POLL_SECONDS * 1000)
        self.socket.set(zmq.LINGER, 500)
        self.socket.set(zmq.MAXMSGSIZE, MAX_BYTES)
        self.socket.set(zmq.RCVHWM, 256)  # bounds a flood; much less would wake a thread too often
        self.socket.set(zmq.SNDHWM, 0)  # so a bound socket is writable exactly while it has a peer
        self._events: zmq.SyncSocket = Context.instance().socket(zmq.PAIR)
        self._events.set(zmq.RCVHWM, 0)
        self.handshakes, self._refused, self._dropped = 0, False, False
        self._called: str | None = None  # the endpoint, if this side connects
        self._descriptors: set[int] = set()  # of the tcp connections that are open
        self._probe: ListenerProbe | None = None
        self.peer, self.seq, self.heard = peer, 0, False
        self.keeps = False  # the peer has said that it will hand something back
        self.largest, self.max_busy = MAX_BYTES, MAX_BUSY
        self.while_waiting: Callable[[], None] = lambda: None  # called at each poll of a wait
        self.on_keeps: Callable[[], None] = lambda: None
        self.on_message: Callable[[bool, bytes], None] | None = None  # whether sent, and what
        self.allow(deadline)

    def bind(self, endpoint: str) -> None:
        # Whoever is turned away is no concern.
        self._monitor(0 if endpoint.startswith("ipc:") else _OPENED | zmq.EVENT_DISCONNECTED)
        self.socket.bind(endpoint)

    def connect(self, endpoint: str) -> None:
        local, self._called = endpoint.startswith("ipc:"), endpoint
        self._monitor(zmq.EVENT_DISCONNECTED | (0 if local else _OPENED | _REFUSALS | _CUT_SHORT))
        self.socket.set(zmq.RECONNECT_IVL, 10 if local else 100)
        self.socket.connect(endpoint)

    def met(self, within: float = 0) -> bool:
        """Whether the peer has ever been connected, or is within so many seconds."""
        due, cut_short = time.monotonic() + within, False
        while self._events.poll(0 if self.handshakes else _milliseconds_until(due)):
            event, descriptor = struct.unpack_from("=HI", self._events.recv_multipart()[0])
            self.handshakes += event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._refused |= bool(event & _REFUSALS)
            cut_short |= event == _CUT_SHORT
            if event & _OPENED:
                self._descriptors.add(descriptor)
            elif event == zmq.EVENT_DISCONNECTED:
                self._descriptors.discard(descriptor)
                self._dropped |= bool(self._called and self.handshakes)
        if self.handshakes:
            self._close_probe()
        elif cut_short and self._called:
            self._probe = self._probe or ListenerProbe(Context.instance(), self._called)
            self._refused |= self._probe.refused()
        return self.handshakes > 0

    def trouble(self) -> str | None:
        """What the peer did, if nothing more can come from it."""
        if not self.met():
            return REFUSED if self._refused else None
        ready = self.socket.poll(0, zmq.POLLIN | zmq.POLLOUT)
        lost = bool(self._descriptors) and all(map(host_is_lost, self._descriptors))
        gone = lost or self._dropped or not ready & zmq.POLLOUT
        return HUNG_UP if self.handshakes > 1 or (gone and not ready & zmq.POLLIN) else None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self.socket.close()
            self._events.close(linger=0)
            self._close_probe()

    def _close_probe(self) -> None:
        if self._probe:
            self._probe.close()
            self._probe = None

    def _monitor(self, events: int) -> None:
        address = f"inproc://events-{secrets.token_hex(8)}"
        self.socket.monitor(address, zmq.EVENT_HANDSHAKE_SUCCEEDED | events)
        self._events.connect(address)

    def allow(self, deadline: float, grace: float = 0.0) -> None:
        """Set the deadline of every later wait."""
        self.deadline, self.grace = deadline, grace

    @contextmanager
    def starting(self) -> Iterator[None]:
        self.grace += START_GRACE
        try:
            yield
        finally:
            self.grace -= START_GRACE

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
        while not (self.handshakes or self.met(POLL_SECONDS)):
            left = self._count_down(left)
            self.while_waiting()
        try:
            self.socket.send(data)
        except zmq.Again:  # it has gone, and its last message may say why
            raise self.unexpected(self.receive(), "nothing") from None
        if self.on_message:
            self.on_message(True, data)

    def offer(self, message: Message) -> None:
        """Send a message that needs no reply, if the peer is there to take it."""
        data = messages.encode(message)
        with suppress(zmq.Again):
            self.socket.send(data, zmq.NOBLOCK)
            if self.on_message:
                self.on_message(True, data)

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
                if message.keeps:
                    self.keeps = True
                    self.on_keeps()
                left = max(self.deadline + self.grace, BUSY_FOR)
                busy_since = busy_since or time.monotonic()
                if time.monotonic() - busy_since > self.deadline + self.max_busy:
                    raise self._late(f", and {self.max_busy:g} s more of being busy")
            self.while_waiting()

    def expect[Reply: Message](self, kind: type[Reply]) -> Reply:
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
            return message.fault(f"the {self.peer} gave up: {message.reason[:4000]}", self.peer)
        got = f"{messages.name(type(message))} {message.seq}"
        return self.broke(rules.IN_TURN, f"expected {expected}, got {got}")

    def broke(self, rule: str, detail: str) -> Fault:
        return broke(self.peer, rule, detail)

    def _read(self, data: bytes) -> AnyMessage:
        if self.on_message:
            self.on_message(False, data)
        if len(data) > self.largest:
            detail = f"expected {self.largest:,} bytes, got {len(data):,}"
            raise self.broke(rules.SMALL_ENOUGH, detail)
        try:
            message: AnyMessage = messages.decode(data)
        except messages.MALFORMED as error:
            if not 1 <= (version := messages.version_in(data)) <= VERSION:
                detail = f"expected 1 to {VERSION}, got {version}"
                raise self.broke(rules.SAME_VERSION, detail) from None
            problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
            detail = f"{printable(problem[:200])}; it starts {data[:12].hex(' ')}"
            raise self.broke(rules.WELL_FORMED, detail) from None
        return message

    def _count_down(self, left: float) -> float:
        """Polls are counted, not the clock, so that suspending a whole job trips no deadline."""
        self._check_there()
        if left <= POLL_SECONDS:
            raise self._late() from None
        return left - POLL_SECONDS

    def _check_there(self) -> None:
        if trouble := self.trouble():
            rule = rules.STAYS if self.met() else rules.CONNECTS
            raise Fault(f"the {self.peer} {trouble}", self.peer, rule) from None

    def _late(self, more: str = "") -> Fault:
        extra = f" (and {START_GRACE:g} s to start)" if self.grace >= START_GRACE else ""
        absent = "" if self.met() else "never connected, and so "
        text = f"the {self.peer} {absent}missed its deadline of {self.deadline:g} s{extra}{more}"
        return Fault(text, self.peer, rules.CONNECTS if absent else rules.IN_TIME)


def _milliseconds_until(due: float) -> int:
    return max(round((due - time.monotonic()) * 1000), 0)
