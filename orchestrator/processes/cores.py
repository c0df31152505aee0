"""The cores and the memory that a run may use, and a core of its own for each trio.

Processes that take turns exchange messages several times faster on one core than on two, because
waking an idle core is slow.
"""

import math
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PROC = Path("/proc/self")


def usable_cores() -> int:
    return min([os.process_cpu_count() or 1, *map(math.ceil, _cpu_quotas())])


def usable_memory() -> int:
    """The bytes that this machine can give a run."""
    limits = [
        numbers[0]
        for group in _cgroups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        if (numbers := _positive_numbers(group / name))
    ]
    return min([int(psutil.virtual_memory().total), *limits])


@contextmanager
def claim_core() -> Iterator[int | None]:
    """A core that no other trio on this machine holds, or None."""
    # Containers with quotas share all cores and cannot see each other's claims, so they would all
    # choose the first few.
    if sys.platform == "linux" and not _cpu_quotas():
        for core in sorted(os.sched_getaffinity(0)):
            # An abstract socket name is a lock that leaves no file and ends with its process.
            with socket.socket(socket.AF_UNIX) as claim:
                try:
                    claim.bind(f"\0tutelage-core-{core}")
                except OSError:
                    continue
                yield core
                return
    yield None


def pin(pid: int, core: int | None) -> None:
    """This only adds speed, so a system may refuse either step."""
    if sys.platform == "linux" and core is not None:
        with suppress(OSError):
            os.sched_setaffinity(pid, {core})
        with suppress(OSError):  # without this, each thread that wakes interrupts its waker
            os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def _cpu_quotas() -> list[float]:
    """In cores, from the files of cgroup v2 or else of v1."""
    quotas = [
        _positive_numbers(group / "cpu.max")
        or _positive_numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _cgroups("cpu")
    ]
    return [numbers[0] / numbers[1] for numbers in quotas if len(numbers) == 2]


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, whose limits all apply."""
    own = {}  # by the type of file system
    for line in _read(PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(PROC / "mountinfo").split("\n")[:-1]:
        fields = line.split(" ")
        root, mount = map(_unescaped, fields[3:5])
        kind, options = fields[-3], fields[-1].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            # A container may have only its own part of the tree mounted.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (mount / part for part in (inner, *inner.parents))


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field))


def _positive_numbers(*files: Path) -> list[int]:
    """None of them if there is no limit, which the kernel writes as "max" or as -1."""
    words = " ".join(map(_read, files)).split()
    return list(map(int, words)) if all(word.isdecimal() and int(word) for word in words) else []


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
