"""A ZeroMQ connection to one peer, with a deadline on every wait."""

from typing import TypeVar

import zmq

from . import messages
from .errors import Fault
from .messages import AnyMessage, Error, Message

Reply = TypeVar("Reply", bound=Message)

START_UP = 120.0
"""Seconds added to a deadline while a role starts or prepares a batch, when it may be compiling."""

IDLE = 7 * 24 * 3600.0
"""Seconds that a role waits for its next request."""


class Link:
    def __init__(self, peer: str, deadline: float) -> None:
        self.peer = peer
        self.seq = 0
        self.socket: zmq.SyncSocket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.set(zmq.LINGER, 500)
        self.socket.set(zmq.MAXMSGSIZE, messages.MAX_BYTES)
        self.allow(deadline)

    def allow(self, seconds: float) -> None:
        """Set the deadline of every later wait."""
        self.deadline = seconds
        self.socket.rcvtimeo = self.socket.sndtimeo = round(seconds * 1000)

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def send(self, message: Message) -> None:
        data = messages.encode(message)
        if len(data) > messages.MAX_BYTES:  # ZeroMQ would drop the connection without a word
            raise Fault(f"a message for the {self.peer} is over {messages.MAX_BYTES >> 20} MiB")
        try:
            self.socket.send(data)
        except zmq.Again:
            raise Fault(f"the {self.peer} took no message for {self.deadline:g} s") from None

    def receive(self) -> AnyMessage:
        try:
            message: AnyMessage = messages.decode(self.socket.recv())
        except zmq.Again:
            raise Fault(f"the {self.peer} missed its deadline of {self.deadline:g} s") from None
        except messages.MALFORMED as error:
            raise self.broke(f"a message must be well formed ({error})") from None
        return message

    def expect(self, kind: type[Reply]) -> Reply:
        """The reply to the last request."""
        reply = self.receive()
        if isinstance(reply, kind) and reply.seq == self.seq:
            return reply
        if isinstance(reply, Error):
            raise Fault(f"the {self.peer} gave up: {reply.reason}")
        raise self.broke(
            f"a role may speak only in its turn (expected {messages.name(kind)} {self.seq}, "
            f"got {messages.name(type(reply))} {reply.seq})"
        )

    def broke(self, rule: str) -> Fault:
        return Fault(f"the {self.peer} broke a rule: {rule}")

    def close(self) -> None:
        self.socket.close()
