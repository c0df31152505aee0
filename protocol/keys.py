"""Keys for tcp. Each role has one file: its own secret, and the public keys of its peers."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import zmq

from .batch import Value
from .errors import BadInput

Key = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]  # Z85


class Keyring(Value, frozen=True):
    format: Literal[1]
    secret: Key
    public: Key
    peers: dict[str, Key]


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
