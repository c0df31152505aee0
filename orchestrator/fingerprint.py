"""Short names for settings and files, which differ when those do."""

import hashlib
import json
from pathlib import Path

import msgspec

from ..protocol.errors import BadInput


def fingerprint(*parts: object) -> str:
    text = json.dumps(msgspec.to_builtins(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
