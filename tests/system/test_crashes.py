"""Whole commands that are killed at any moment, or run out of disk."""

import json
import random
import subprocess
import sys
import time

import psutil
from clusters import assert_identical, descendants, stored_shards
from namespaces import unshared
from support import EVERY_STAGE, TUTELAGE, alive, tutelage, wait_until, write_experiment

from tutelage.orchestrator import Experiment, run


def test_twenty_kills_at_random_moments_change_nothing(tmp_path):
    file = write_experiment(tmp_path / "e.toml", **EVERY_STAGE | {"sessions": 60})
    options = ["--lanes", "10", "--workers", "2"]
    assert tutelage("run", file, "--out", "unbroken", *options, cwd=tmp_path).returncode == 0
    out, chance = tmp_path / "out", random.Random(1)

    def written(patterns):
        return {path: path.stat().st_mtime_ns for own in patterns for path in out.glob(own)}

    # Each kill comes a random time after one of these is written, which reaches every stage of a
    # run on a machine of any speed.
    cues = [["run.json"]] * 4 + [["pieces/*.npz", "*.parquet"]] * 11 + [["*.parquet"]] * 5
    stages = set()
    while cues:
        before, stored = written(cues[0]), stored_shards(out)
        with psutil.Popen([*TUTELAGE, "run", file, "--out", out, *options]) as orchestrator:
            while alive(orchestrator) and written(cues[0]) == before:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 1) ** 3 / 2)
            children = descendants(orchestrator)
            orchestrator.kill()
            assert orchestrator.wait() in (0, -9)
        if orchestrator.returncode:
            del cues[0]
        wait_until(lambda: not any(map(alive, children)))  # noqa: B023
        assert stored.items() <= stored_shards(out).items()
        stages.add(sum((out / name).exists() for name in ("pieces", "episodes.parquet")))

    assert stages == {0, 1, 2}  # preparing, teaching and writing
    assert tutelage("run", file, "--out", out, cwd=tmp_path).returncode == 0
    assert_identical(out, tmp_path / "unbroken")
    assert not list(out.rglob("*draft"))


_ON_A_GROWING_DISK = """
import json, subprocess, sys
from pathlib import Path
from tutelage.orchestrator import Experiment, Fault, run

subprocess.run("mount -t tmpfs -o size=4k tmpfs disk".split(), check=True)
for pages in range(2, 1000):
    try:
        run(Experiment(**json.loads(sys.argv[1])), "disk", transport="fused", report=False)
        break
    except Fault as error:
        print(error)
    subprocess.run(f"mount -o remount,size={4 * pages}k disk".split(), check=True)
subprocess.run("cp -r disk out".split(), check=True)
"""


def test_a_real_full_disk_at_every_size(tmp_path):
    private = unshared("--mount")
    (tmp_path / "disk").mkdir()
    command = [*private, sys.executable, "-c", _ON_A_GROWING_DISK, json.dumps(EVERY_STAGE)]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert ended.returncode == 0, ended.stderr
    assert not [line for line in ended.stdout.splitlines() if "No space left" not in line]
    for name in ("experts", "pieces", "episodes.parquet", "ledger.parquet"):
        assert f"cannot write {tmp_path / 'disk' / name}" in ended.stdout
    whole = run(Experiment(**EVERY_STAGE), tmp_path / "whole", transport="fused", report=False)
    assert_identical(tmp_path / "out", whole.folder)
