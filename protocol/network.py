"""Links between hosts: tcp, always under CURVE, and only for those on the allow-list."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import zmq

from .errors import BadInput
from .keys import Keyring
from .line import Context, Line
from .link import Link

DEFAULT_PORT = 7470


class Address(NamedTuple):
    """Where an environment listens: for the orchestrator, and on the next ports for its agents."""

    host: str  # numeric
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(text.strip() if "://" in text else f"tcp://{text.strip()}")
            port = DEFAULT_PORT if parts.port is None else parts.port
            if parts.scheme != "tcp" or not parts.hostname or parts.path or not 0 < port < 65_400:
                raise ValueError
            found = socket.getaddrinfo(parts.hostname, None, type=socket.SOCK_STREAM)
        except ValueError:
            raise BadInput(f"{text!r} is not an address: write HOST or HOST:PORT") from None
        except OSError as error:
            raise BadInput(f"cannot find the host of {text!r}: {error.strerror}") from None
        host = str(min(found, key=lambda option: option[0] != socket.AF_INET)[4][0])
        return cls(f"[{host}]" if ":" in host else host, port)

    def of(self, role: str) -> str:
        name, _, number = role.partition("-")
        offset = ("orchestrator", "student", "teacher").index(name) + int(number or 1) - 1
        return f"{self.host}:{self.port + offset}"


def call(line: Line, address: Address, role: str, keys: Keyring, source: str | None = None) -> None:
    """Connect to the environment as `role`, from the address `source` of this host."""
    _secure(line, address, keys)
    line.socket.curve_serverkey = keys.peers["environment"].encode()
    line.connect(f"tcp://{f'{source}:0;' if source else ''}{address.of(role)}")


@contextmanager
def listening(links: list[Link], address: Address, keys: Keyring) -> Iterator[None]:
    """Bind each link, and admit to it the key of its role alone. Afterwards, admit nobody."""
    from zmq.auth.thread import ThreadAuthenticator

    gate = ThreadAuthenticator(Context.instance())
    guests = _Guests({link.peer: keys.peers[link.peer].encode() for link in links})
    for link in links:
        gate.configure_curve_callback(link.peer, guests)
    gate.start()
    try:
        for link in links:
            _secure(link, address, keys)
            link.socket.curve_server = True
            link.socket.zap_domain = link.peer.encode()
            link.socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)  # or, with no gate, any key would do
            try:
                link.bind(f"tcp://{address.of(link.peer)}")
            except zmq.ZMQError as error:
                problem = zmq.strerror(error.errno or 0)
                raise BadInput(f"cannot listen on {address.of(link.peer)}: {problem}") from None
        yield
    finally:
        gate.stop()


class _Guests(NamedTuple):
    awaited: dict[str, bytes]

    def callback(self, domain: str, key: bytes) -> bool:
        """Each key is admitted once, or a second holder would get every other request."""
        return self.awaited.get(domain) == key and bool(self.awaited.pop(domain))


def _secure(line: Line, address: Address, keys: Keyring) -> None:
    line.socket.curve_secretkey = keys.secret.encode()
    line.socket.curve_publickey = keys.public.encode()
    line.socket.set(zmq.IPV6, address.host.startswith("["))
    # A lost host is given up in 4 s. A frozen process keeps its deadline: its kernel answers.
    line.socket.set(zmq.TCP_KEEPALIVE, 1)
    line.socket.set(zmq.TCP_KEEPALIVE_IDLE, 1)
    line.socket.set(zmq.TCP_KEEPALIVE_INTVL, 1)
    line.socket.set(zmq.TCP_KEEPALIVE_CNT, 3)
    line.socket.set(zmq.TCP_MAXRT, 4000)
