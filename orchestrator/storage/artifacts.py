"""Stores experts and trained teachers: arrays and a JSON description in one .npz, no pickle."""

import hashlib
import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...environment.tasks import TASKS
from ...environment.tasks.base import TaskSettings
from ...protocol.errors import BadInput
from ...protocol.support.arrays import Arrays
from ..execution.pairings import File
from .atomic import replacing

FORMAT = 1


class Damaged(BadInput):
    pass


@dataclass
class Stored:
    arrays: Arrays
    about: dict[str, Any]

    @cached_property
    def file(self) -> File:
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return File(digest.hexdigest()[:16], self.arrays)


def save(path: Path, role: str, task: TaskSettings, stored: Stored) -> None:
    with replacing(path) as draft:
        draft.write_bytes(as_bytes(role, task, stored))


def as_bytes(role: str, task: TaskSettings, stored: Stored) -> bytes:
    about = stored.about | {"format": FORMAT, "role": role, "task": _identity(task)}
    entries: dict[str, Any] = {"about": np.array(json.dumps(about)), **stored.arrays}
    np.savez(content := io.BytesIO(), **entries)
    return content.getvalue()


def load(path: Path, role: str, task: TaskSettings) -> Stored:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
            arrays = dict(content)
        about = json.loads(str(arrays.pop("about")))
        version, made_as, made_for = about["format"], about["role"], about["task"]
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # which one depends on the byte that is wrong
        raise Damaged(f"{path} is not the file of a Tutelage {role}") from None
    if version != FORMAT:
        raise BadInput(f"{path} has format {version}, and this release reads {FORMAT}: upgrade")
    if made_as != role:
        raise BadInput(f"{path} holds a Tutelage {made_as}, not a {role}")
    if made_for != (wanted := _identity(task)):
        same = made_for["name"] == wanted["name"]
        other = "other states or actions" if same else repr(made_for["name"])
        bounds = f" (task.low = {made_for['low']}, task.high = {made_for['high']})" * (
            same and bool(made_for["low"])
        )
        raise BadInput(f"{path} was made for another task: {other}{bounds}, not {wanted['name']!r}")
    return Stored(arrays, about)


def _identity(task: TaskSettings) -> dict[str, Any]:
    """What a file depends on. Other starts leave it usable."""
    world = msgspec.to_builtins(task.world())
    name = task.default_name(TASKS.spec(task).kind)
    shapes = (
        {} if world["low"] else {"shapes": [leaf.shape for leaf in task.world().own_form.leaves()]}
    )
    return {"name": name, **{key: world[key] for key in ("actions", "low", "high")}, **shapes}
