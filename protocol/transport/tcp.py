"""Connections between hosts: tcp, always under CURVE, and only for keys on the allow-list.

Each role has one key file, with its own secret and the public keys of its peers.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec
import zmq

from ..errors import BadInput
from ..specs import Value
from .connection import Connection, Context
from .tcp_checks import LOST_AFTER_TRIES

DEFAULT_PORT = 7470

Key = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]  # Z85


class Keyring(Value, frozen=True):
    format: Literal[1]
    secret: Key
    public: Key
    peers: dict[str, Key]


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


def call(
    connection: Connection, address: Address, role: str, keys: Keyring, source: str | None = None
) -> None:
    """Connect to the environment as `role`, from the address `source` of this host."""
    _secure(connection, address, keys)
    connection.socket.curve_serverkey = keys.peers["environment"].encode()
    connection.connect(f"tcp://{f'{source}:0;' if source else ''}{address.of(role)}")


@contextmanager
def listening(connections: list[Connection], address: Address, keys: Keyring) -> Iterator[None]:
    """Bind each connection, and admit to it the key of its role alone. Afterwards, admit nobody."""
    from zmq.auth.thread import ThreadAuthenticator

    authenticator = ThreadAuthenticator(Context.instance())
    allowed = _AllowList({own.peer: keys.peers[own.peer].encode() for own in connections})
    for connection in connections:
        authenticator.configure_curve_callback(connection.peer, allowed)
    authenticator.start()
    try:
        for connection in connections:
            _secure(connection, address, keys)
            connection.socket.curve_server = True
            connection.socket.zap_domain = connection.peer.encode()
            connection.socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)  # or it would fail open
            place = address.of(connection.peer)
            try:
                connection.bind(f"tcp://{place}")
            except zmq.ZMQError as error:
                problem = zmq.strerror(error.errno or 0)
                raise BadInput(f"cannot listen on {place}: {problem}") from None
        yield
    finally:
        authenticator.stop()


class _AllowList(NamedTuple):
    awaited: dict[str, bytes]

    def callback(self, domain: str, key: bytes) -> bool:
        """Each key is admitted once, or a second holder would get every other request."""
        return self.awaited.get(domain) == key and bool(self.awaited.pop(domain))


def _secure(connection: Connection, address: Address, keys: Keyring) -> None:
    connection.socket.curve_secretkey = keys.secret.encode()
    connection.socket.curve_publickey = keys.public.encode()
    connection.socket.set(zmq.IPV6, address.host.startswith("["))
    # These give up a lost host while the connection is idle, and `host_is_lost` while it is not.
    connection.socket.set(zmq.TCP_KEEPALIVE, 1)
    connection.socket.set(zmq.TCP_KEEPALIVE_IDLE, 1)
    connection.socket.set(zmq.TCP_KEEPALIVE_INTVL, 1)
    connection.socket.set(zmq.TCP_KEEPALIVE_CNT, LOST_AFTER_TRIES)


def make_keys(folder: Path, visitors: list[str]) -> list[Path]:
    """Write a file for the environment, and one for each role that may connect to it."""
    pairs = {role: [k.decode() for k in zmq.curve_keypair()] for role in ("environment", *visitors)}
    paths = [_path(folder, role) for role in pairs]
    if any(map(os.path.lexists, paths)):
        raise BadInput(f"{folder} already holds keys: choose another folder, or remove them")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, (role, (public, secret)) in zip(paths, pairs.items(), strict=True):
            peers = visitors if role == "environment" else ["environment"]
            keyring = Keyring(1, secret, public, {peer: pairs[peer][0] for peer in peers})
            path.touch(mode=0o600, exist_ok=False)
            path.write_bytes(msgspec.json.format(msgspec.json.encode(keyring)) + b"\n")
    except OSError as error:
        raise BadInput(f"cannot write keys in {folder}: {error.strerror}") from None
    return paths


def load_keys(folder: Path, role: str, peers: list[str]) -> Keyring:
    path = _path(folder, role)
    try:
        if path.stat().st_mode & 0o077:
            raise BadInput(f"others can read or change {path}: `chmod 600` it")
        keyring = msgspec.json.decode(path.read_bytes(), type=Keyring)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; see `tutelage keys`") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a key file of format 1: {error}") from None
    for peer in peers:
        if peer not in keyring.peers:
            raise BadInput(f"{path} holds no key for the {peer}: see `tutelage keys --help`")
    with suppress(zmq.ZMQError):
        if zmq.curve_public(keyring.secret.encode()) == keyring.public.encode():
            return keyring
    raise BadInput(f"{path} is damaged: its keys are not a pair")


def _path(folder: Path, role: str) -> Path:
    return folder / f"{role}.key"
