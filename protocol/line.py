"""A ZeroMQ socket that knows whether its one peer is still there.

ZeroMQ hides connections: it queues for a peer that is gone, and reconnects without a word. A role
that came back would have lost its state, so here a second connection counts as a lost first one.
"""

import secrets
import struct

import zmq

from .messages import MAX_BYTES

PULSE = 0.1
"""Seconds that one send or receive may block, so that a waiting role can look around."""

HUNG_UP = f"hung up: it died, closed its socket, or sent a message over {MAX_BYTES >> 20} MiB"
REFUSED = "refused this key: it is another role's, from another set of keys, or already in use"

_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class Context(zmq.Context[zmq.SyncSocket]):
    """Our own, so that ending it leaves alone the sockets of a user's program."""

    _instance = None


class Line:
    def __init__(self) -> None:
        self.socket: zmq.SyncSocket = Context.instance().socket(zmq.DEALER)
        self.socket.rcvtimeo = self.socket.sndtimeo = round(PULSE * 1000)
        self.socket.set(zmq.LINGER, 500)
        self.socket.set(zmq.MAXMSGSIZE, MAX_BYTES)
        self.socket.set(zmq.RCVHWM, 256)  # bounds a flood; much less would wake a thread too often
        self.socket.set(zmq.SNDHWM, 0)  # so a bound socket is writable exactly while it has a peer
        self._events: zmq.SyncSocket = Context.instance().socket(zmq.PAIR)
        self._events.set(zmq.RCVHWM, 0)
        self.handshakes, self._refused, self._dropped = 0, False, False

    def bind(self, endpoint: str) -> None:
        self._monitor(zmq.EVENT_HANDSHAKE_SUCCEEDED)  # whoever is turned away is no concern
        self.socket.bind(endpoint)

    def connect(self, endpoint: str) -> None:
        local = endpoint.startswith("ipc:")
        refusals = 0 if local else _REFUSALS
        self._monitor(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | refusals)
        self.socket.set(zmq.RECONNECT_IVL, 10 if local else 100)
        self.socket.connect(endpoint)

    def met(self, within: float = 0) -> bool:
        """Whether the peer has ever been connected, or is within so many seconds."""
        while self._events.poll(0 if self.handshakes else round(within * 1000)):
            (event,) = struct.unpack_from("=H", self._events.recv_multipart()[0])
            self.handshakes += event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._dropped |= event == zmq.EVENT_DISCONNECTED and self.handshakes > 0
            self._refused |= bool(event & _REFUSALS)
            within = 0
        return self.handshakes > 0

    def trouble(self) -> str | None:
        """What the peer did, if nothing more can come from it."""
        if not self.met():
            return REFUSED if self._refused else None
        ready = self.socket.poll(0, zmq.POLLIN | zmq.POLLOUT)
        gone = self._dropped or not ready & zmq.POLLOUT
        return HUNG_UP if self.handshakes > 1 or (gone and not ready & zmq.POLLIN) else None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self.socket.close()
            self._events.close(linger=0)

    def _monitor(self, events: int) -> None:
        address = f"inproc://events-{secrets.token_hex(8)}"
        self.socket.monitor(address, events)
        self._events.connect(address)
