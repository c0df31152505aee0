"""Starts a survey of users' code in a process of its own, and waits for its answer."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from ...protocol import rules
from ...protocol.errors import BadInput, Fault, with_traceback
from ...protocol.support.file_watch import Note
from ...protocol.support.survey_answer import ANSWER, QUESTION, Answer
from ...protocol.support.user_code import TO_BUILD
from . import launcher
from .group import ProcessGroup

CALLS = 20  # slow calls, such as making an environment, that one question may take


def ask_survey(
    module: str, request: object, cwd: Path, deadline: float, objects: Mapping[str, bytes] = {}
) -> tuple[Any, list[Note]]:
    """The answer, and the files that it took. What the survey printed counts as a traceback."""
    with closing(ProcessGroup(objects)) as group:
        (group.folder / QUESTION).write_bytes(msgspec.msgpack.encode([request, deadline]))
        group.start({"survey": [*launcher.PYTHON, module]}, cwd if cwd.is_dir() else Path.cwd())
        due = time.monotonic() + CALLS * (deadline + TO_BUILD)
        try:
            while not (group.folder / ANSWER).exists():
                group.check_alive()
                if time.monotonic() > due:
                    raise Fault("the survey missed its deadline", "survey", rules.IN_TIME)
                time.sleep(0.005)
        except Fault as fault:
            raise group.explain(fault) from None
        said = msgspec.msgpack.decode((group.folder / ANSWER).read_bytes(), type=Answer)
        if said.error is None:
            return said.content, group.take_notes()
        printed = launcher.tail(launcher.log_of(group.folder, "survey")).decode(errors="replace")
    if said.bad_input:
        raise BadInput(said.error.reason)
    raise with_traceback(Fault(said.error.reason), printed + (said.error.traceback or ""))
