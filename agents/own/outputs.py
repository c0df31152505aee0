"""What a user's agent logs and saves. It goes back to the run in `kept`, from whichever host."""

import os
import tempfile
from collections import defaultdict
from numbers import Real
from pathlib import Path

import numpy as np

from ...protocol.errors import Fault
from ...protocol.messages import FILE, LOG, MAX_BYTES, Busy
from ...protocol.support.arrays import Array, Arrays
from ...protocol.support.file_watch import GROUP
from ...protocol.support.user_code import ACTIVITY
from ...protocol.transport.connection import Connection

MAX_NAME = 200  # characters


class Outputs:
    """Those of one batch."""

    def __init__(self, connection: Connection, lanes: int) -> None:
        self.connection, self.promised = connection, False
        self.episodes, self.steps = np.zeros((2, lanes), int)  # where each lane is
        self.logs: dict[tuple[int, str], list[tuple[int, int, float]]] = defaultdict(list)
        self.folders: dict[int, tempfile.TemporaryDirectory[str]] = {}

    def follow(self, rows: Array) -> None:
        self.episodes[rows["lane"]], self.steps[rows["lane"]] = rows["episode"], rows["step"]

    def promise(self) -> None:
        """From now on, a batch that is cut short is played again whole."""
        if not self.promised:
            self.promised = True
            with ACTIVITY.lock:
                self.connection.offer(Busy(0, keeps=True))

    def log(self, lane: int, name: str, value: object) -> None:
        number = value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
        if not isinstance(number, Real) or len(name) > MAX_NAME:
            raise TypeError(f"session.log takes numbers with short names, not {name}={value!r:.60}")
        self.promise()
        self.logs[lane, name].append((self.episodes[lane], self.steps[lane], float(number)))

    def folder(self, lane: int) -> Path:
        self.promise()
        if lane not in self.folders:
            self.folders[lane] = tempfile.TemporaryDirectory(dir=os.environ.get(GROUP))
        return Path(self.folders[lane].name)

    def keep(self) -> Arrays:
        kept = {f"{LOG}/{n}/{name}": np.array(rows, float) for (n, name), rows in self.logs.items()}
        files = {
            f"{FILE}/{lane}/{path.relative_to(folder.name)}": path
            for lane, folder in self.folders.items()
            for path in Path(folder.name).rglob("*")
            if path.is_file()
        }
        size = sum(own.nbytes for own in kept.values())
        if (size := size + sum(path.stat().st_size for path in files.values())) > MAX_BYTES // 2:
            raise Fault(
                f"the files and measures of one batch take {size >> 20:,} MiB: the limit is "
                f"{MAX_BYTES >> 21}. Save less, or lower max_lanes"
            )
        kept |= {name: np.fromfile(path, np.uint8) for name, path in files.items()}
        for folder in self.folders.values():
            folder.cleanup()
        return kept
