"""Sorts what agents hand back into measures for a shard, and files for the run's folder."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ...agents.experts import policy_in
from ...environment.tasks.base import TaskSettings
from ...protocol.errors import Fault, printable
from ...protocol.messages import FILE, LOG
from ...protocol.roles import agent_names
from ...protocol.support.arrays import Array
from ..execution.outcome import Outcome
from . import artifacts
from .atomic import replacing
from .manifest import session_folder
from .shards import Logged, Shard, make_shard

SAVED_STUDENT = "student.npz"

_NAME = re.compile(rf"({LOG}|{FILE})/(\d{{1,6}})/(.{{1,1000}})", re.DOTALL)


class SessionFile(NamedTuple):
    tag: int
    session: int
    role: str
    name: str
    content: bytes

    def write(self, run: Path, label: str) -> None:
        folder = session_folder(run, self.tag, label, self.session, self.role)
        with replacing(folder / self.name) as draft:
            draft.write_bytes(self.content)


def shard_and_files(task: TaskSettings, outcome: Outcome) -> tuple[Shard | None, list[SessionFile]]:
    logged, files, done = list[Logged](), list[SessionFile](), outcome.done
    kept = [done.student, *done.teachers] if done else []
    for role, arrays in zip(agent_names(len(kept) - 1), kept, strict=False):
        if outcome.built_in_student and role == "student":
            for lane, (tag, session) in enumerate(outcome.lanes.tolist() if arrays else ()):
                stored = artifacts.Stored(policy_in(arrays, lane), {"kind": "learned"})
                content = artifacts.as_bytes("expert", task, stored)
                files.append(SessionFile(tag, session, role, SAVED_STUDENT, content))
            continue
        for key, array in arrays.items():
            kind, lane, name = _checked(key, array, role, len(outcome.lanes))
            if kind == LOG:
                logged.append(Logged(lane, role, name, array))
            else:
                tag, session = outcome.lanes[lane].tolist()
                files.append(SessionFile(tag, session, role, name, array.tobytes()))
    return make_shard(outcome, logged), files


def _checked(key: str, array: Array, role: str, lanes: int) -> tuple[str, int, str]:
    """A program on another host must not write outside its own folder."""
    if (found := _NAME.fullmatch(key)) and int(found[2]) < lanes:
        kind, path = found[1], PurePosixPath(found[3])
        inside = path.parts and not (path.is_absolute() or ".." in path.parts or "\0" in key)
        logs = array.shape[1:] == (3,) and np.isfinite(array[:, :2]).all()
        if logs if kind == LOG else inside:
            return kind, int(found[2]), found[3]
    raise Fault(
        f"the {role} handed back {printable(key)[:100]!r}, which is neither a log nor a file in "
        "the folder of one of its sessions"
    )
