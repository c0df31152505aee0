"""Two things about a tcp peer that ZeroMQ does not tell."""

import socket
import struct
import sys
from contextlib import suppress

import zmq

LOST_AFTER_TRIES, LOST_AFTER_SECONDS = 3, 4

_TCP_INFO = struct.Struct("=2xBB52xI")  # tcpi_retransmits, tcpi_probes and tcpi_last_ack_recv
_GREETING = b"\xff"  # the first byte that ZeroMQ sends to a caller


def host_is_lost(descriptor: int) -> bool:
    """Whether the peer's kernel has stopped answering, which that of a paused process has not.

    Keep-alive rests while data waits to be sent. TCP_MAXRT would cover that time, but it also
    drops a paused peer whose buffer is full.
    """
    if sys.platform == "linux":
        with (
            suppress(OSError),
            socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as own,
        ):
            info = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            resent, probes, silent_ms = _TCP_INFO.unpack(info)
            tried = max(resent, probes) >= LOST_AFTER_TRIES
            return bool(tried and silent_ms >= 1000 * LOST_AFTER_SECONDS)
    return False


class ListenerProbe:
    """Finds out who hangs up during handshakes, by calling the same address with no handshake.

    An environment with another set of keys hangs up without a word. So does a forwarder, such as
    `ssh -L`, while nothing listens behind it. Only the environment greets its callers first.
    """

    def __init__(self, context: zmq.SyncContext, endpoint: str) -> None:
        self._socket = context.socket(zmq.STREAM)
        self._socket.set(zmq.IPV6, "[" in endpoint)
        self._socket.connect(endpoint)
        self._greeted, self._failures = False, 0

    def refused(self) -> bool:
        """Call this when more handshakes have failed. True once the environment is the cause."""
        while self._socket.poll(0):
            data = self._socket.recv_multipart()[1]  # empty when a call starts or ends
            self._greeted = bool(data) and (self._greeted or data.startswith(_GREETING))
            self._failures = 0
        self._failures += self._greeted
        return self._failures > 3  # the first three may have begun before the environment did

    def close(self) -> None:
        self._socket.close(linger=0)
