"""Writes a file whole or not at all."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...protocol.errors import Fault

DRAFTS = ".*.tutelage-draft"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once it is safely on disk."""
    draft = path.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        raise Fault(
            f"cannot write {path}: {error.strerror or error}. "
            "All that was written before is kept, and the same command resumes"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_json(path: Path, content: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _flush(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())
