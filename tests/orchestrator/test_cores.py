"""Limits on cores and memory, read from files that are laid out as the kernel's are."""

import os
import sys

import psutil
import pytest
from peers import run_tiny

from tutelage.orchestrator.processes import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups and pinning are Linux's")
V2, V1 = ("0::", "cgroup2 cgroup2 rw"), ("3:cpu,memory:", "cgroup cgroup rw,cpu,memory")
PERIODS = {"cpu.cfs_period_us": 100, "a/cpu.cfs_period_us": 100, "a/b/cpu.cfs_period_us": 100}


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Puts this process in the cgroup /a/b of a machine with 64 cores."""

    def enter(version, files, root="/"):
        mount = tmp_path / "with space"
        for name, text in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{text}\n")
        escaped = str(mount).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(f"4:cpuset:/other\n{version[0]}/a/b\n")
        (tmp_path / "mountinfo").write_text(
            "1 0 8:1 / / rw - ext4 /dev/sda rw\n"
            f"2 1 0:2 {root} {escaped} rw shared:9 - {version[1]}\n"
        )

    monkeypatch.setattr(cores, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    return enter


@pytest.mark.parametrize(
    ("version", "files", "root", "usable"),
    [
        (V2, {"a/b/cpu.max": "max 100"}, "/", 64),
        (V2, {"a/b/cpu.max": "250 100"}, "/", 3),
        (V2, {"a/b/cpu.max": "800 100", "a/cpu.max": "max 100", "cpu.max": "20 100"}, "/", 1),
        (V2, {"b/cpu.max": "400 100"}, "/a", 4),
        (V1, PERIODS | {"a/b/cpu.cfs_quota_us": -1}, "/", 64),
        (V1, PERIODS | {"a/b/cpu.cfs_quota_us": -1, "a/cpu.cfs_quota_us": 200}, "/", 2),
        (V1, PERIODS | {"cpu.cfs_quota_us": 500}, "/a/b", 5),
    ],
)
def test_the_least_quota_counts_and_nothing_is_pinned_under_one(
    cgroup, version, files, root, usable
):
    cgroup(version, files, root)
    assert cores.usable_cores() == usable
    with cores.claim_core() as core:
        assert (core is None) == (usable < 64)


@pytest.mark.parametrize(
    ("version", "files", "limit"),
    [
        (V2, {"a/b/memory.max": "max"}, None),
        (V2, {"a/b/memory.max": 9000, "a/memory.max": 5000}, 5000),
        (V1, {"a/b/memory.limit_in_bytes": 2**63 - 4096}, None),
        (V1, {"a/b/memory.limit_in_bytes": 7000}, 7000),
    ],
)
def test_usable_memory_is_the_least_limit(cgroup, version, files, limit):
    cgroup(version, files)
    assert cores.usable_memory() == (limit or psutil.virtual_memory().total)


@pytest.mark.usefixtures("cgroup")
def test_a_run_carries_on_where_pinning_is_refused(tmp_path, monkeypatch):
    refused = []

    def refuse(*arguments):
        refused.append(arguments)
        raise PermissionError

    monkeypatch.setattr(os, "sched_setaffinity", refuse)
    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    assert run_tiny(tmp_path).episodes.height
    assert len(refused) == 2
