"""The inside of a survey: a process that tries users' code, and answers one question about it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from ..errors import BadInput, Fault
from ..messages import Error
from .file_watch import GROUP

QUESTION, ANSWER = "question", "answer"  # files in the group's private folder


class Answer(Struct):
    content: Any = None
    error: Error | None = None
    bad_input: bool = False


def answer[Asked](work: Callable[[Asked, float], object], kind: type[Asked]) -> NoReturn:
    """`work` gets the request, and the seconds that users' code has for one call."""
    folder = Path(os.environ[GROUP])
    request, deadline = msgspec.msgpack.decode((folder / QUESTION).read_bytes())
    try:
        said = Answer(work(msgspec.convert(request, kind), deadline))
    except (BadInput, Fault) as error:
        said = Answer(None, Error.of(error), isinstance(error, BadInput))
    (draft := folder / "draft").write_bytes(msgspec.msgpack.encode(said))
    draft.replace(folder / ANSWER)
    os._exit(0)
